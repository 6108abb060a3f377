// SPDX-License-Identifier: MIT
/* Many small allocations with one lifetime. A zeroed arena is empty. */
#pragma once

#include "base/util.h"

struct arena {
	struct arena_block *block;
	size_t total_bytes;
};

/* Zeroed, aligned to 8 bytes, and never moved. */
NEVER_NULL void *arena_alloc(struct arena *arena, size_t size);
/* The copy is followed by a NUL. */
NEVER_NULL void *arena_copy(struct arena *arena, const void *data, size_t size);
void arena_free(struct arena *arena);
