// SPDX-License-Identifier: MIT
/* A hash table from 64-bit keys to non-zero numbers or pointers. A zeroed one is empty. */
#pragma once

#include "base/util.h"

struct map_entry {
	uint64_t key;
	union {
		uint64_t value;
		void *pointer;
	};
};

struct map {
	struct map_entry *slots;
	size_t len, cap;
};

/* 0 if @key is absent. */
uint64_t map_get(const struct map *map, uint64_t key);
void map_set(struct map *map, uint64_t key, uint64_t value);
void map_remove(struct map *map, uint64_t key);
/* Remove the entries for which @drop returns true; it may free what they point to. */
void map_remove_if(struct map *map, bool (*drop)(struct map_entry *, void *), void *context);
void map_free(struct map *map);
/* Also free() every pointer. */
void map_free_all(struct map *map);

static inline void *map_get_pointer(const struct map *map, uint64_t key)
{
	return (struct map_entry){ .value = map_get(map, key) }.pointer;
}

static inline void map_set_pointer(struct map *map, uint64_t key, const void *pointer)
{
	map_set(map, key, (uintptr_t)pointer);
}

static inline uint64_t map_key(uint32_t high, uint32_t low)
{
	return (uint64_t)high << 32 | low;
}

/* The body must not add or remove keys. */
#define map_foreach(entry, map)                                         \
	for (struct map_entry *entry = (map)->slots;                    \
	     (entry) && (entry) < (map)->slots + (map)->cap; (entry)++) \
		if ((entry)->value)

uint64_t hash_bytes(const void *data, size_t size);
