// SPDX-License-Identifier: MIT
#include "render/json.h"
#include "render/tables.h"

/* Row by row, so that a large table is never in memory twice. */
static void print_table(FILE *out, const struct table *table)
{
	json_print(out, json_string(table->name));
	fputs(": [", out);
	for (size_t i = 0; i < table->rows.len; i++) {
		json_t *row = json_object();

		for (size_t column = 0; column < table_width(table); column++)
			json_object_set_new(row, table_column(table, column),
					    json_of_cell(row_cell(table->rows.items[i], column)));
		fputs(i ? ",\n    " : "\n    ", out);
		json_print(out, row);
	}
	fputc(']', out);
}

void render_tables_json(FILE *out, const struct tables *tables)
{
	fputs("{\"schema\": 1, \"tables\": {", out);
	for (size_t i = 0; i < tables->list.len; i++) {
		fputs(i ? ",\n  " : "\n  ", out);
		print_table(out, tables->list.items[i]);
	}
	fputs("}}\n", out);
}
