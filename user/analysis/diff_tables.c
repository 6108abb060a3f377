// SPDX-License-Identifier: MIT
/* A comparison as tables: "sides", "functions", "python_functions" and "events". */
#include <math.h>

#include "analysis/diff.h"
#include "base/clock.h"
#include "report/names.h"

/* To the microsecond, so that sums that are equal compare as equal. */
static struct cell seconds_cell(double seconds)
{
	return cell_real(round(seconds * 1e6) / 1e6 + 0.0);
}

static void set_times(struct table *table, struct row *row, const struct diff_time *time)
{
	table_set(table, row, "a_s", seconds_cell(time->seconds[SIDE_A]));
	table_set(table, row, "b_s", seconds_cell(time->seconds[SIDE_B]));
	table_set(table, row, "change_s", seconds_cell(diff_change(time)));
	table_set(table, row, "change_percent",
		  cell_percent(diff_change(time), time->seconds[SIDE_A]));
}

static void tabulate_functions(const struct diff *diff, struct table *table, bool python)
{
	table->caption = python ? "own time, with the native code called" : "own time";
	table_declare(table, python ? "function,file" : "function,module,kind");
	table_declare(table, "a_s,b_s,change_s,change_percent,noise_s,total_change_s");
	vec_foreach(function, &diff->functions) {
		if (python ? function->kind != FRAME_PYTHON : function->kind == FRAME_CUT)
			continue;

		const struct diff_time *own = python ? &function->python_self : &function->self;
		struct row *row = table_add_row(table);

		table_set(table, row, "function", cell_text(function->name));
		table_set(table, row, python ? "file" : "module", cell_text(function->module));
		if (!python)
			table_set(table, row, "kind", cell_text(frame_kind_name(function->kind)));
		set_times(table, row, own);
		if (diff->type == STACKS_CPU)
			table_set(table, row, "noise_s", seconds_cell(diff_noise(diff, own)));
		table_set(table, row, "total_change_s",
			  seconds_cell(diff_change(&function->total)));
	}
	table_sort(table, "total_change_s");
	table_sort(table, "change_s");
}

static void tabulate_events(const struct diff *diff, struct table *table)
{
	table->caption = "time in calls and ranges";
	table_declare(table, "category,name,a_s,b_s,change_s,change_percent,a_count,b_count,"
			     "a_mean_ns,b_mean_ns");
	vec_foreach(event, &diff->events) {
		struct row *row = table_add_row(table);
		struct diff_time time = {};

		for (int side = 0; side < NR_SIDES; side++) {
			time.seconds[side] = (double)event->time_ns[side] / NS_PER_S;
			table_set(table, row, side == SIDE_A ? "a_count" : "b_count",
				  cell_integer((int64_t)event->count[side]));
			if (event->count[side])
				table_set(table, row, side == SIDE_A ? "a_mean_ns" : "b_mean_ns",
					  cell_integer((int64_t)(event->time_ns[side] /
								 event->count[side])));
		}
		table_set(table, row, "category", cell_text(event->category));
		table_set(table, row, "name", cell_text(event->name));
		set_times(table, row, &time);
	}
	table_sort(table, "change_s");
}

void diff_tabulate(const struct diff *diff, struct tables *tables)
{
	struct table *sides = tables_get(tables, "sides");

	for (int side = 0; side < NR_SIDES; side++) {
		struct row *row = table_add_row(sides);

		table_set(sides, row, "side", cell_text(side == SIDE_A ? "a" : "b"));
		table_set(sides, row, "report", cell_text(diff->labels[side]));
		table_set(sides, row, "duration_s", seconds_cell(diff->duration_s[side]));
		table_set(
			sides, row, diff->type == STACKS_CPU ? "cpu_s" : "offcpu_s",
			seconds_cell(diff->nodes.items[0].total.seconds[side] / diff->scale[side]));
		if (diff->scale[SIDE_A] != 1)
			table_set(sides, row, "scale", cell_real(diff->scale[side]));
	}
	tabulate_functions(diff, tables_get(tables, "functions"), false);
	tabulate_functions(diff, tables_get(tables, "python_functions"), true);
	tabulate_events(diff, tables_get(tables, "events"));
}
