// SPDX-License-Identifier: MIT
#include "render/diff_overview.h"

#include "render/tables.h"

#define GROWN_ROWS 12
#define SHRUNK_ROWS 5

/* 1 for a row that grew by more than its noise, -1 for one that shrank so, else 0. */
static int direction_of(const struct table *table, const struct row *row)
{
	double change = table_number(table, row, "change_s");
	double noise = table_number(table, row, "noise_s");

	return (change > noise) - (change < -noise);
}

/* Keep the two ends of a sorted table: what grew most, and what shrank most. */
static void keep_largest_changes(struct table *table)
{
	size_t kept = 0, shrunk_left = 0;

	vec_foreach(row, &table->rows)
		shrunk_left += direction_of(table, *row) < 0;
	vec_foreach(row, &table->rows) {
		int direction = direction_of(table, *row);

		if (direction > 0 ? kept < GROWN_ROWS :
				    direction < 0 && shrunk_left-- <= SHRUNK_ROWS)
			table->rows.items[kept++] = *row;
		else
			vec_free(&(*row)->cells);
	}
	table->rows.len = kept;
}

void render_diff_overview(FILE *out, struct tables *tables, bool sampled)
{
	bool changed = false;

	/* The first table, "sides", is no list of changes. */
	for (size_t i = 1; i < tables->list.len; i++) {
		keep_largest_changes(tables->list.items[i]);
		changed |= tables->list.items[i]->rows.len > 0;
	}
	render_tables_text(out, tables, GROWN_ROWS + SHRUNK_ROWS);
	fprintf(out, "\n%s%s; --table=NAME has every row.\n",
		changed ? "These are the largest changes" : "Nothing changed",
		sampled ? " beyond the noise of sampling" : "");
}
