// SPDX-License-Identifier: MIT
/* Summary tables as text, CSV and JSON. */
#pragma once

#include "analysis/table.h"

/* At most @max_rows of each table; 0 is all. */
void render_tables_text(FILE *out, const struct tables *tables, size_t max_rows);
/* A cell as the text renderer shows it: sizes and times get a unit from @column's name. */
void render_cell_text(char *out, size_t size, const char *column, struct cell cell);

void render_table_csv(FILE *out, const struct table *table);
/* Several tables each get a line "# NAME" before them and an empty line after. */
void render_tables_csv(FILE *out, const struct tables *tables);

void render_tables_json(FILE *out, const struct tables *tables);
