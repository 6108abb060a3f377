// SPDX-License-Identifier: MIT
/* What follows from the host's counters (shares, means, percentiles). */
#include <math.h>

#include "analysis/stats.h"
#include "base/units.h"
#include "runqueue.h"

/* Their bounds are powers of two. */
#define MAX_BUCKETS 64

static struct cell cell_whole(double value)
{
	return fabs(value) < 1e18 ? cell_integer(llround(value)) : (struct cell){};
}

static void complete_cpu(struct table *table, struct row *row)
{
	static const char *const busy[] = { "user_s", "nice_s", "system_s", "irq_s", "softirq_s" };
	static const char *const rest[] = { "steal_s", "iowait_s", "idle_s" };
	double busy_s = 0, rest_s = 0;

	for (size_t i = 0; i < ARRAY_SIZE(busy); i++)
		busy_s += table_number(table, row, busy[i]);
	for (size_t i = 0; i < ARRAY_SIZE(rest); i++)
		rest_s += table_number(table, row, rest[i]);
	table_set(table, row, "busy_percent", cell_percent(busy_s, busy_s + rest_s));
}

static void complete_disk(struct table *table, struct row *row)
{
	table_set(table, row, "mean_read_ns",
		  cell_whole(1e9 * table_number(table, row, "read_wait_s") /
			     table_number(table, row, "reads")));
	table_set(table, row, "mean_write_ns",
		  cell_whole(1e9 * table_number(table, row, "write_wait_s") /
			     table_number(table, row, "writes")));
}

static void complete_llc(struct table *table, struct row *row)
{
	table_set(table, row, "miss_percent",
		  cell_percent(table_number(table, row, "misses"),
			       table_number(table, row, "accesses")));
}

/* An instance is text, but this one is a number. */
static void complete_bucket(struct table *table, struct row *row)
{
	struct cell bound = table_get(table, row, "below_ns");
	uint64_t bound_ns;

	if (bound.type == CELL_TEXT && !parse_uint(bound.text, &bound_ns))
		table_set(table, row, "below_ns", cell_integer((int64_t)bound_ns));
}

static const struct {
	const char *table;
	void (*complete)(struct table *table, struct row *row);
	const char *sort_by;
} completions[] = {
	{ "cpu", complete_cpu },	 { "disk", complete_disk, "busy_percent" },
	{ "llc", complete_llc },	 { "runqueue_histogram", complete_bucket, "below_ns" },
	{ "interrupts", NULL, "count" }, { "network", NULL, "rx_bytes" },
	{ "tcp", NULL, "tx_bytes" },
};

struct bucket {
	double bound_ns, waits;
};

/* Of one host. */
struct histogram {
	VEC(struct bucket) buckets; /* the longest waits first */
	double waits;
};

/* The wait that @longer waits exceed, with those of its bucket taken as evenly spread. */
static double wait_exceeded_by(const struct histogram *histogram, double longer, double max_ns)
{
	vec_foreach(bucket, &histogram->buckets) {
		double bound_ns = bucket->bound_ns;
		double from_ns = bound_ns > RUNQUEUE_FIRST_BOUND_NS ? bound_ns / 2 : 0;
		double to_ns = max_ns >= from_ns ? MIN(bound_ns, max_ns) : bound_ns;

		if (bucket->waits > longer)
			return to_ns - (to_ns - from_ns) * longer / bucket->waits;
		longer -= bucket->waits;
	}
	return NAN;
}

static void complete_runqueue(struct table *table, struct row *row,
			      const struct histogram *histogram)
{
	static const struct {
		const char *column;
		double longer;
	} percentiles[] = { { "p50_ns", 0.5 }, { "p90_ns", 0.1 }, { "p99_ns", 0.01 } };
	double max_ns = table_number(table, row, "max_ns");

	table_set(table, row, "waits", cell_whole(histogram->waits));
	for (size_t i = 0; i < ARRAY_SIZE(percentiles); i++)
		table_set(table, row, percentiles[i].column,
			  cell_whole(wait_exceeded_by(
				  histogram, histogram->waits * percentiles[i].longer, max_ns)));
}

static uint32_t host_id(struct intern *hosts, const struct table *table, const struct row *row)
{
	const char *host = table_text(table, row, "host");

	return intern_add(hosts, host, strlen(host));
}

static void complete_runqueues(struct table *table, const struct table *buckets)
{
	AUTO(intern_free) struct intern hosts = {};
	VEC(struct histogram) by_host = {};

	vec_foreach(row, &buckets->rows) {
		struct histogram *histogram = vec_slot(&by_host, host_id(&hosts, buckets, *row));
		struct bucket bucket = { table_number(buckets, *row, "below_ns"),
					 table_number(buckets, *row, "waits") };

		histogram->waits += bucket.waits;
		if (histogram->buckets.len < MAX_BUCKETS)
			vec_push(&histogram->buckets, bucket);
	}
	vec_foreach(row, &table->rows)
		complete_runqueue(table, *row, vec_slot(&by_host, host_id(&hosts, table, *row)));
	vec_foreach(histogram, &by_host)
		vec_free(&histogram->buckets);
	vec_free(&by_host);
}

static void reverse_rows(struct table *table)
{
	struct row **rows = table->rows.items;

	for (size_t low = 0, high = table->rows.len; low + 1 < high; low++, high--) {
		struct row *row = rows[low];

		rows[low] = rows[high - 1];
		rows[high - 1] = row;
	}
}

static int compare_devices(const void *a, const void *b, void *table)
{
	const struct row *left = *(struct row *const *)a, *right = *(struct row *const *)b;

	return strverscmp(table_text(table, left, "host"), table_text(table, right, "host")) ?:
		       strverscmp(table_text(table, left, "device"),
				  table_text(table, right, "device"));
}

/* Their rows stand in the order in which the devices first answered. */
static void sort_device_tables(struct tables *tables)
{
	vec_foreach(entry, &tables->list) {
		struct table *table = *entry;

		if (starts_with(table->name, "device_") && table_has_column(table, "device") &&
		    table->rows.len)
			qsort_r((void *)table->rows.items, table->rows.len, sizeof(struct row *),
				compare_devices, table);
	}
}

static void finish(void *state, const struct catalog *catalog, struct tables *tables)
{
	struct table *runqueue = tables_find(tables, "runqueue");
	struct table *histogram = tables_find(tables, "runqueue_histogram");

	for (size_t i = 0; i < ARRAY_SIZE(completions); i++) {
		struct table *table = tables_find(tables, completions[i].table);

		for (size_t at = 0; table && completions[i].complete && at < table->rows.len; at++)
			completions[i].complete(table, table->rows.items[at]);
		if (table && completions[i].sort_by)
			table_sort(table, completions[i].sort_by);
	}
	if (runqueue)
		runqueue->caption = "the targets' waits for a CPU";
	if (runqueue && histogram) {
		histogram->caption = runqueue->caption;
		complete_runqueues(runqueue, histogram);
		reverse_rows(histogram);
	}
	sort_device_tables(tables);
}

const struct tabulator host_tabulator = { .finish = finish };
