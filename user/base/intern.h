// SPDX-License-Identifier: MIT
/* Gives each distinct run of bytes a dense id, from 0. A zeroed table is empty. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "base/vec.h"

struct interned {
	const char *data; /* aligned, followed by a NUL, and valid until intern_free() */
	size_t size;
};

struct intern {
	VEC(struct interned) entries;
	struct map by_hash;
	struct arena arena;
};

/* An id equal to the previous entries.len means that the bytes are new. */
uint32_t intern_add(struct intern *table, const void *data, size_t size);
void intern_free(struct intern *table);

/* The table's own copy of @text: equal strings give equal pointers. */
static inline const char *intern_string(struct intern *table, const char *text)
{
	uint32_t id = intern_add(table, text, strlen(text));

	return table->entries.items[id].data;
}
