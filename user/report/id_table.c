// SPDX-License-Identifier: MIT
#include "report/id_table.h"

#include "report/format.h"

/* The position of @id, if @run reaches that far. */
static size_t position_in(const struct id_run *run, size_t id)
{
	return run->at + (id - run->first_id);
}

static size_t runs_up_to(const struct id_table *table, uint64_t id)
{
	return COUNT_LEADING(table->runs.len, i, table->runs.items[i].first_id <= id);
}

void id_table_add(struct id_table *table, struct definition definition)
{
	if (table->last_id == MAX_SEGMENT_IDS)
		return;

	size_t id = ++table->last_id, nr_runs = table->runs.len;

	if (!nr_runs || position_in(&table->runs.items[nr_runs - 1], id) != table->known.len)
		vec_push(&table->runs, (struct id_run){ id, table->known.len });
	vec_push(&table->known, definition);
}

/* Where the known definitions of the first @nr_runs runs end. */
static size_t end_of_runs(const struct id_table *table, size_t nr_runs)
{
	return nr_runs < table->runs.len ? table->runs.items[nr_runs].at : table->known.len;
}

struct definition id_table_search(const struct id_table *table, uint64_t id)
{
	size_t nr_runs = id <= table->last_id ? runs_up_to(table, id) : 0;
	size_t at = nr_runs ? position_in(&table->runs.items[nr_runs - 1], id) : SIZE_MAX;

	return at < end_of_runs(table, nr_runs) ? table->known.items[at] : (struct definition){};
}

void id_table_resume(struct id_table *table, size_t last_id)
{
	size_t nr_runs = runs_up_to(table, last_id);
	size_t kept = nr_runs ? position_in(&table->runs.items[nr_runs - 1], last_id) + 1 : 0;

	table->known.len = MIN(kept, end_of_runs(table, nr_runs));
	table->runs.len = nr_runs;
	table->last_id = last_id;
}

void id_table_free(struct id_table *table)
{
	vec_free(&table->known);
	vec_free(&table->runs);
}
