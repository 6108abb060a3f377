// SPDX-License-Identifier: MIT
/* Sets of ids as ranges, written "0,3-7". A zeroed set is empty. */
#pragma once

#include "base/vec.h"

struct id_range {
	uint32_t first, last;
};
typedef VEC(struct id_range) id_ranges;

/* Append the ranges of @text, which may stand in square brackets. */
int ranges_parse(const char *text, id_ranges *ranges);
bool ranges_contain(const id_ranges *ranges, int64_t id);
