// SPDX-License-Identifier: MIT
#include "base/arena.h"

#define MIN_BLOCK_BYTES 256
#define MAX_BLOCK_BYTES (64 << 10)

struct arena_block {
	struct arena_block *previous;
	size_t used, size;
	char data[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
	struct arena_block *block = arena->block;

	size = roundup(size, sizeof(uint64_t));
	if (!block || block->size - block->used < size) {
		size_t usual = MIN(MAX(arena->total_bytes, MIN_BLOCK_BYTES), MAX_BLOCK_BYTES);

		block = xcalloc(1, sizeof(*block) + MAX(size, usual));
		block->size = MAX(size, usual);
		block->previous = arena->block;
		arena->block = block;
		arena->total_bytes += block->size;
	}
	block->used += size;
	return block->data + block->used - size;
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
	void *copy = arena_alloc(arena, size + 1);

	return size ? memcpy(copy, data, size) : copy;
}

void arena_free(struct arena *arena)
{
	while (arena->block) {
		struct arena_block *previous = arena->block->previous;

		free(arena->block);
		arena->block = previous;
	}
	arena->total_bytes = 0;
}
