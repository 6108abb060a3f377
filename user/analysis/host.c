// SPDX-License-Identifier: MIT
/* What follows from the host's counters (shares, means, percentiles), and its rare events. */
#include <math.h>

#include "analysis/stats.h"
#include "base/clock.h"
#include "base/units.h"
#include "runqueue.h"

struct incident {
	uint64_t time_ns, duration_ns;
	const struct process *victim; /* NULL: a gap */
	const char *source, *reason;
	int64_t rss_peak_bytes;
};

struct host {
	VEC(struct incident) incidents;
};

static void on_event(void *context, const struct event *event)
{
	struct incident incident = { event->time_ns, event->duration_ns };
	struct host *host = context;

	if (!event->nr_args)
		return;
	if (streq(event->category, "gap")) {
		incident.source = event->name;
		incident.reason = event->args[0].text;
	} else if (event->thread && streq(event->category, "memory") &&
		   streq(event->name, "OOM kill")) {
		incident.victim = event->thread->process;
		incident.rss_peak_bytes = event->args[0].number;
	} else {
		return;
	}
	vec_push(&host->incidents, incident);
}

static void tabulate_incident(const struct incident *incident, struct tables *tables)
{
	struct table *table = tables_get(tables, incident->victim ? "oom_kills" : "gaps");
	struct row *row = table_add_row(table);
	char time[40];

	clock_format(incident->time_ns, "%FT%T%z", time, sizeof(time));
	table_set(table, row, "time", cell_text(time));
	if (incident->victim) {
		stats_set_process(table, row, incident->victim);
		table_set(table, row, "rss_peak_bytes", cell_integer(incident->rss_peak_bytes));
	} else {
		table_set(table, row, "duration_s", cell_seconds(incident->duration_ns));
		table_set(table, row, "source", cell_text(incident->source));
		table_set(table, row, "reason", cell_text(incident->reason));
	}
}

static double number_at(const struct table *table, const struct row *row, const char *column)
{
	return cell_number(table_get(table, row, column));
}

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
		busy_s += number_at(table, row, busy[i]);
	for (size_t i = 0; i < ARRAY_SIZE(rest); i++)
		rest_s += number_at(table, row, rest[i]);
	table_set(table, row, "busy_percent", cell_percent(busy_s, busy_s + rest_s));
}

static void complete_disk(struct table *table, struct row *row)
{
	table_set(table, row, "mean_read_ns",
		  cell_whole(1e9 * number_at(table, row, "read_wait_s") /
			     number_at(table, row, "reads")));
	table_set(table, row, "mean_write_ns",
		  cell_whole(1e9 * number_at(table, row, "write_wait_s") /
			     number_at(table, row, "writes")));
}

static void complete_llc(struct table *table, struct row *row)
{
	table_set(table, row, "miss_percent",
		  cell_percent(number_at(table, row, "misses"), number_at(table, row, "accesses")));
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

/* The waits in @bucket, if it belongs to the same host as @row. */
static double waits_in(const struct table *histogram, const struct row *bucket, struct cell host)
{
	struct cell own = table_get(histogram, bucket, "host");

	if (own.type != host.type || (own.type == CELL_TEXT && !streq(own.text, host.text)))
		return 0;
	return number_at(histogram, bucket, "waits");
}

/* The wait that @longer waits exceed, with those of its bucket taken as evenly spread. */
static double wait_exceeded_by(const struct table *histogram, struct cell host, double longer,
			       double max_ns)
{
	vec_foreach(bucket, &histogram->rows) {
		double waits = waits_in(histogram, *bucket, host);
		double bound_ns = number_at(histogram, *bucket, "below_ns");
		double from_ns = bound_ns > RUNQUEUE_FIRST_BOUND_NS ? bound_ns / 2 : 0;
		double to_ns = max_ns >= from_ns ? MIN(bound_ns, max_ns) : bound_ns;

		if (waits > longer)
			return to_ns - (to_ns - from_ns) * longer / waits;
		longer -= waits;
	}
	return NAN;
}

static void complete_runqueue(struct table *table, struct row *row, const struct table *histogram)
{
	static const struct {
		const char *column;
		double longer;
	} percentiles[] = { { "p50_ns", 0.5 }, { "p90_ns", 0.1 }, { "p99_ns", 0.01 } };
	struct cell host = table_get(table, row, "host");
	double waits = 0;

	vec_foreach(bucket, &histogram->rows)
		waits += waits_in(histogram, *bucket, host);
	table_set(table, row, "waits", cell_whole(waits));
	for (size_t i = 0; i < ARRAY_SIZE(percentiles); i++)
		table_set(table, row, percentiles[i].column,
			  cell_whole(wait_exceeded_by(histogram, host,
						      waits * percentiles[i].longer,
						      number_at(table, row, "max_ns"))));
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

static int compare_texts(const struct table *table, const struct row *a, const struct row *b,
			 const char *column)
{
	struct cell left = table_get(table, a, column), right = table_get(table, b, column);

	return strverscmp(left.type == CELL_TEXT ? left.text : "",
			  right.type == CELL_TEXT ? right.text : "");
}

static int compare_devices(const void *a, const void *b, void *table)
{
	const struct row *left = *(struct row *const *)a, *right = *(struct row *const *)b;

	return compare_texts(table, left, right, "host") ?:
		       compare_texts(table, left, right, "device");
}

/* Their rows stand in the order in which the devices first answered. */
static void sort_device_tables(struct tables *tables)
{
	vec_foreach(entry, &tables->list) {
		struct table *table = *entry;

		if (starts_with(table->name, "device_") && table->rows.len)
			qsort_r((void *)table->rows.items, table->rows.len, sizeof(struct row *),
				compare_devices, table);
	}
}

static void finish(void *state, const struct catalog *catalog, struct tables *tables)
{
	struct table *runqueue = tables_find(tables, "runqueue");
	struct table *histogram = tables_find(tables, "runqueue_histogram");
	struct host *host = state;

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
		vec_foreach(row, &runqueue->rows)
			complete_runqueue(runqueue, *row, histogram);
		reverse_rows(histogram);
	}
	sort_device_tables(tables);
	vec_foreach(incident, &host->incidents)
		tabulate_incident(incident, tables);
	vec_free(&host->incidents);
}

const struct tabulator host_tabulator = {
	.state_size = sizeof(struct host),
	.visitor = { .event = on_event },
	.finish = finish,
};
