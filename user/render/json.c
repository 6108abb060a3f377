// SPDX-License-Identifier: MIT
#include "render/json.h"

#include "base/text.h"

#include "render/tables.h"

json_t *json_text_or_null(const char *text)
{
	return (text && *text ? json_string(text) : NULL) ?: json_null();
}

json_t *json_untrusted(const char *text)
{
	AUTO_FREE char *copy = xstrdup(text ?: "");

	text_make_utf8(copy, strlen(copy));
	return json_text_or_null(copy);
}

json_t *json_of_cell(struct cell cell)
{
	switch (cell.type) {
	case CELL_INTEGER:
		return json_integer(cell.integer);
	case CELL_REAL:
		return json_real(cell.real);
	case CELL_TEXT:
		return json_text_or_null(cell.text);
	default:
		return json_null();
	}
}

void json_print(FILE *out, json_t *value)
{
	json_dumpf(value, out, JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
	json_decref(value);
}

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
