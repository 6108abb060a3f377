// SPDX-License-Identifier: MIT
/* Reads msprof's CSV files by column name, as their columns vary with the product and release. */
#pragma once

#include "base/buffer.h"

struct msprof_table {
	const char *name; /* its files are NAME_<time>.csv, or NAME_slice_<n>_<time>.csv */
	const char *columns; /* the known ones, in their usual order; a file needs the second */
};

/* The table that a file called @file_name belongs to, or NULL. */
const struct msprof_table *msprof_table_of(const char *file_name);

/*
 * Append @csv, which it cuts up, as a header and rows of tab-separated cells: the known columns
 * first, and missing values empty. It stops after the row that brings @out to @max_bytes.
 * Returns NULL, or what is wrong with the file.
 */
const char *msprof_csv_normalize(const struct msprof_table *table, struct buffer *csv,
				 size_t max_bytes, struct buffer *out);
