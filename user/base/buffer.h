// SPDX-License-Identifier: MIT
/* Growing bytes, always followed by a NUL once written to. A zeroed buffer is empty. */
#pragma once

#include "base/util.h"

struct buffer {
	char *data;
	size_t len, cap;
};

/* Room for @size more bytes; follow with buffer_advance(). */
NEVER_NULL char *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_advance(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_put_varint(struct buffer *buffer, uint64_t value);
void buffer_put_zigzag(struct buffer *buffer, int64_t value);
void buffer_clear(struct buffer *buffer);
void buffer_free(struct buffer *buffer);

static inline const char *buffer_text(const struct buffer *buffer)
{
	return buffer->data ?: "";
}

#define AUTO_BUFFER AUTO(buffer_free)
