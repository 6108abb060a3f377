// SPDX-License-Identifier: MIT
/* A typed, growing array. A zeroed one is empty. Growing it moves its items. */
#pragma once

#include "base/util.h"

#define VEC(type)                \
	struct {                 \
		type *items;     \
		size_t len, cap; \
	}

#define vec_item_size(vec) sizeof(typeof((vec)->items[0]))

#define vec_reserve(vec, count) \
	((vec)->items = vec_grow((vec)->items, &(vec)->cap, (count), vec_item_size(vec)))

/* The item is evaluated first, so it may refer to the vector. */
#define vec_push(vec, ...)                                     \
	do {                                                   \
		typeof((vec)->items[0]) item_ = (__VA_ARGS__); \
		vec_reserve(vec, (vec)->len + 1);              \
		(vec)->items[(vec)->len++] = item_;            \
	} while (0)

/* A pointer to item @index, after growing the vector to it with zeroed items. */
#define vec_slot(vec, index)                                                 \
	({                                                                   \
		size_t at_ = (index);                                        \
		if (at_ >= (vec)->len) {                                     \
			vec_reserve(vec, at_ + 1);                           \
			memset((void *)((vec)->items + (vec)->len), 0,       \
			       (at_ + 1 - (vec)->len) * vec_item_size(vec)); \
			(vec)->len = at_ + 1;                                \
		}                                                            \
		&(vec)->items[at_];                                          \
	})

#define vec_foreach(item, vec)                                                              \
	for (__auto_type item = (vec)->items; (item) && (item) < (vec)->items + (vec)->len; \
	     (item)++)

/* How many of the indexes below @count pass @test, if those that do come first. */
#define COUNT_LEADING(count, index, test)                         \
	({                                                        \
		size_t low_ = 0, high_ = (count);                 \
		while (low_ < high_) {                            \
			size_t index = low_ + (high_ - low_) / 2; \
			if (test)                                 \
				low_ = index + 1;                 \
			else                                      \
				high_ = index;                    \
		}                                                 \
		low_;                                             \
	})

#define vec_sort(vec, compare) \
	((vec)->len ? qsort((vec)->items, (vec)->len, vec_item_size(vec), compare) : (void)0)

#define vec_free(vec) (free((void *)(vec)->items), (vec)->items = NULL, (vec)->len = (vec)->cap = 0)

NEVER_NULL static inline void *vec_grow(void *items, size_t *cap, size_t count, size_t item_size)
{
	if (items && count <= *cap)
		return items;
	*cap = MAX(MAX(count, *cap + *cap / 2), 8);
	return xreallocarray(items, *cap, item_size);
}
