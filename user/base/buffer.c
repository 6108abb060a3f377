// SPDX-License-Identifier: MIT
#include "base/buffer.h"

#include <stdarg.h>

#include "base/vec.h"

#define MAX_VARINT_BYTES 10

char *buffer_reserve(struct buffer *buffer, size_t size)
{
	buffer->data = vec_grow(buffer->data, &buffer->cap, buffer->len + size + 1, 1);
	return buffer->data + buffer->len;
}

void buffer_advance(struct buffer *buffer, size_t size)
{
	buffer->len += size;
	buffer->data[buffer->len] = '\0';
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
	char *room = buffer_reserve(buffer, size);

	if (size)
		memcpy(room, data, size);
	buffer_advance(buffer, size);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	int len = vsnprintf(NULL, 0, format, args);
	va_end(args);
	if (len < 0)
		return;

	va_start(args, format);
	vsnprintf(buffer_reserve(buffer, len), (size_t)len + 1, format, args);
	va_end(args);
	buffer_advance(buffer, len);
}

void buffer_put_varint(struct buffer *buffer, uint64_t value)
{
	uint8_t *room = (uint8_t *)buffer_reserve(buffer, MAX_VARINT_BYTES);
	size_t len = 0;

	for (; value >= 0x80; value >>= 7)
		room[len++] = value | 0x80;
	room[len++] = value;
	buffer_advance(buffer, len);
}

void buffer_put_zigzag(struct buffer *buffer, int64_t value)
{
	buffer_put_varint(buffer, (uint64_t)value << 1 ^ (uint64_t)(value >> 63));
}

void buffer_clear(struct buffer *buffer)
{
	buffer->len = 0;
	if (buffer->data)
		buffer->data[0] = '\0';
}

void buffer_free(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){};
}
