// SPDX-License-Identifier: MIT
/* The timed records of a page, held to a number that a browser handles. */
#pragma once

#include "base/vec.h"
#include "report/model.h"

/* A sample, wait, event or counter reading, or @count of them merged. Ids are the page's. */
struct page_row {
	uint64_t time_ns, duration_ns;
	int64_t value; /* a reading, or the part of a wait that was spent runnable */
	uint32_t count;
	uint32_t owner; /* a thread or a series */
	uint32_t kind; /* a category and name; of a reading, its enum metric_kind */
	uint32_t stack, args;
	uint32_t place; /* among the events of its kind, the longest first */
};

/* A zeroed set is empty. */
struct page_rows {
	VEC(struct page_row) list;
	bool holds_readings;
	uint64_t offered;
	uint64_t slot_ns; /* if not 0, like rows within a slot of this length were merged */
	size_t merged_len;
	VEC(uint64_t) dropped_score; /* by kind: the best that was dropped */
};

/* Beyond a limit, like rows that are near in time are merged, so totals stay exact. */
void page_rows_add_merging(struct page_rows *rows, const struct page_row *row);
void page_rows_finish_merging(struct page_rows *rows);

/*
 * Beyond a limit, the longest rows of each kind are kept, so a rare kind stays whole. Offer each
 * row first, and add it only if that returns true.
 */
bool page_rows_offer(struct page_rows *rows, const struct page_row *row);
void page_rows_add_longest(struct page_rows *rows, const struct page_row *row);
void page_rows_finish_longest(struct page_rows *rows);

/* By time; a row comes before those that it encloses. */
void page_rows_sort(struct page_rows *rows);
void page_rows_free(struct page_rows *rows);
