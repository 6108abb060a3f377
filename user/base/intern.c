// SPDX-License-Identifier: MIT
#include "base/intern.h"

uint32_t intern_add(struct intern *table, const void *data, size_t size)
{
	uint64_t hash = hash_bytes(data, size);

	/* Different bytes with the same hash move on to the next key. */
	for (uint64_t found; (found = map_get(&table->by_hash, hash)); hash++) {
		const struct interned *entry = &table->entries.items[found - 1];

		if (entry->size == size && (!size || memcmp(entry->data, data, size) == 0))
			return found - 1;
	}
	vec_push(&table->entries, (struct interned){ arena_copy(&table->arena, data, size), size });
	map_set(&table->by_hash, hash, table->entries.len);
	return table->entries.len - 1;
}

void intern_free(struct intern *table)
{
	vec_free(&table->entries);
	map_free(&table->by_hash);
	arena_free(&table->arena);
}
