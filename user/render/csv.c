// SPDX-License-Identifier: MIT
/* RFC 4180 CSV that a spreadsheet cannot mistake for formulas: tables, and the time series. */
#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "render/export.h"
#include "render/tables.h"
#include "report/names.h"

static void print_text(FILE *out, const char *untrusted)
{
	AUTO_FREE char *text = xstrdup(untrusted);

	text_make_printable(text);

	/* Semicolons are quoted too: some locales split on them. */
	bool quoted = strpbrk(text, ",;\"");
	char first = text[strspn(text, " ")];

	if (quoted)
		fputc('"', out);
	if (first && strchr("=+-@", first))
		fputc('\'', out);
	for (const char *at = text; *at; at++) {
		if (*at == '"')
			fputc('"', out);
		fputc(*at, out);
	}
	if (quoted)
		fputc('"', out);
}

static void print_cell(FILE *out, struct cell cell, bool last)
{
	if (cell.type == CELL_TEXT)
		print_text(out, cell.text);
	else if (cell.type == CELL_INTEGER)
		fprintf(out, "%" PRId64, cell.integer);
	else if (cell.type == CELL_REAL)
		fprintf(out, "%.15g", cell.real);
	fputc(last ? '\n' : ',', out);
}

void render_table_csv(FILE *out, const struct table *table)
{
	size_t width = table_width(table);

	for (size_t i = 0; i < width; i++)
		print_cell(out, cell_text(table_column(table, i)), i + 1 == width);
	vec_foreach(row, &table->rows)
		for (size_t i = 0; i < width; i++)
			print_cell(out, row_cell(*row, i), i + 1 == width);
}

void render_tables_csv(FILE *out, const struct tables *tables)
{
	if (tables->list.len == 1) {
		render_table_csv(out, tables->list.items[0]);
		return;
	}
	vec_foreach(table, &tables->list) {
		fputs("# ", out);
		print_cell(out, cell_text((*table)->name), true);
		render_table_csv(out, *table);
		fputc('\n', out);
	}
}

static void print_point(void *out, const struct point *point)
{
	const struct series *series = point->series;
	const struct process *process = series->process;
	const struct cell cells[] = {
		cell_real(round((double)point->time_ns / NS_PER_MS) / 1000),
		cell_seconds(point->interval_ns),
		cell_text(series->source->host),
		cell_text(series->metric.table),
		cell_text(series->instance),
		process ? cell_integer(process->pid) : (struct cell){},
		process && process->rank != RANK_NONE ? cell_integer(process->rank) :
							(struct cell){},
		cell_text(series->metric.name),
		cell_text(metric_kind_name(series->metric.kind)),
		cell_scaled(point->value, series->metric.decimals),
	};

	for (size_t i = 0; i < ARRAY_SIZE(cells); i++)
		print_cell(out, cells[i], i + 1 == ARRAY_SIZE(cells));
}

static int write_time_series(FILE *out, struct report *report, const struct export_options *options)
{
	fputs("unix_time_s,interval_s,host,table,instance,pid,rank,metric,kind,value\n", out);
	return report_visit(report, &(struct report_visitor){ out, .point = print_point }, 1);
}

const struct export_format csv_format = { "csv", false, write_time_series };
