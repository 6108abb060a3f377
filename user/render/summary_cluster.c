// SPDX-License-Identifier: MIT
#include "render/summary_cluster.h"

#include <math.h>

#include "base/buffer.h"
#include "base/text.h"
#include "base/units.h"
#include "report/model.h"

#define MAX_HOSTS_NAMED 4

static void print_line(FILE *out, struct buffer *line, size_t hosts)
{
	if (hosts > MAX_HOSTS_NAMED)
		buffer_printf(line, " and %zu more", hosts - MAX_HOSTS_NAMED);
	text_print(out, buffer_text(line), 0);
	fputs(line->len ? "\n" : "", out);
}

void summarize_missing_hosts(FILE *out, const struct tables *tables)
{
	const struct table *table = tables_find(tables, "unavailable");
	AUTO_BUFFER struct buffer line = {};
	size_t hosts = 0;

	for (size_t i = 0; table && i < table->rows.len; i++) {
		const struct row *row = table->rows.items[i];

		if (streq(table_text(table, row, "source"), NOTE_HOST) && hosts++ < MAX_HOSTS_NAMED)
			buffer_printf(&line, "%s%s (%s)",
				      line.len ? ", " : "Missing or cut short: ",
				      table_text(table, row, "host"),
				      table_text(table, row, "reason"));
	}
	print_line(out, &line, hosts);
}

void summarize_clocks(FILE *out, const struct tables *tables)
{
	const struct table *table = tables_find(tables, "clocks");
	AUTO_BUFFER struct buffer shifts = {};
	size_t known = 0, shifted = 0;
	double uncertainty_ns = 0;

	if (!table || table->rows.len < 2)
		return;
	vec_foreach(row, &table->rows) {
		double offset_ns = table_number(table, *row, "offset_ns");

		known += !!*table_text(table, *row, "reference");
		uncertainty_ns = MAX(uncertainty_ns, table_number(table, *row, "uncertainty_ns"));
		if (streq(table_text(table, *row, "corrected"), "yes") &&
		    shifted++ < MAX_HOSTS_NAMED)
			buffer_printf(&shifts, "%s%s %s %s", shifts.len ? ", " : "  corrected: ",
				      table_text(table, *row, "host"),
				      format_duration(whole_number(fabs(offset_ns))).text,
				      offset_ns < 0 ? "behind" : "ahead");
	}
	fputs("Clocks: ", out);
	if (known)
		fprintf(out, "%zu good to %s", known,
			format_duration(whole_number(uncertainty_ns)).text);
	if (known < table->rows.len)
		fprintf(out, "%s%zu with an unknown offset", known ? ", " : "",
			table->rows.len - known);
	fputs(" (each: stats --table=clocks)\n", out);
	print_line(out, &shifts, shifted);
}
