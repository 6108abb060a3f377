// SPDX-License-Identifier: MIT
/* Tables that another tool made: attachments called "table/NAME", of tab-separated lines. */
#include "analysis/stats.h"

#define PREFIX "table/"
#define MAX_COLUMNS 128

struct part {
	const struct source *source;
	const char *table, *text;
};

struct imported {
	VEC(struct part) parts;
	struct intern seen; /* by source and text */
};

/* A text counts once for a source: a record of four bytes can repeat megabytes of it. */
static void on_attachment(void *context, const struct attachment *attachment)
{
	const void *key[] = { attachment->source, attachment->text };
	struct imported *imported = context;

	if (starts_with(attachment->name, PREFIX) &&
	    intern_add(&imported->seen, key, sizeof(key)) == imported->parts.len)
		vec_push(&imported->parts,
			 (struct part){ attachment->source, attachment->name + strlen(PREFIX),
					attachment->text });
}

static struct cell parse_cell(const char *text)
{
	char *end;

	if (!*text || text[strspn(text, "+-.0123456789eE")])
		return cell_text(text);
	errno = 0;

	int64_t integer = strtoll(text, &end, 10);

	if (!*end && !errno)
		return cell_integer(integer);

	double real = strtod(text, &end);

	return *end ? cell_text(text) : cell_real(real);
}

static void tabulate(const struct part *part, struct table *table)
{
	AUTO_FREE char *copy = xstrdup(part->text);
	char *rest = copy, *header = strsep(&rest, "\n");
	const char *columns[MAX_COLUMNS];
	size_t nr_columns = 0;

	table->caption = "from msprof";
	while (header && nr_columns < MAX_COLUMNS)
		columns[nr_columns++] = strsep(&header, "\t");
	for (char *line; (line = strsep(&rest, "\n")) && *line;) {
		struct row *row = table_add_row(table);

		table_set(table, row, "host", cell_text(part->source->host));
		for (size_t i = 0; line && i < nr_columns; i++)
			table_set(table, row, columns[i], parse_cell(strsep(&line, "\t")));
	}
}

static void finish(void *state, const struct catalog *catalog, struct tables *tables)
{
	struct imported *imported = state;

	vec_foreach(part, &imported->parts) {
		struct table *table = tables_admit(tables, part->table);

		if (table)
			tabulate(part, table);
	}
	vec_free(&imported->parts);
	intern_free(&imported->seen);
}

const struct tabulator imported_tabulator = {
	.state_size = sizeof(struct imported),
	.visitor = { .attachment = on_attachment },
	.finish = finish,
};
