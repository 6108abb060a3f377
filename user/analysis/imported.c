// SPDX-License-Identifier: MIT
/* Tables that another tool made: attachments called "table/NAME", of tab-separated lines. */
#include "analysis/stats.h"
#include "base/log.h"

#define PREFIX "table/"
#define MAX_COLUMNS 128
/* Idle parts of a device give equal tables, but a record of four bytes can repeat megabytes. */
#define MAX_COPIES 16

struct part {
	const struct source *source;
	const char *table, *text;
};

struct imported {
	VEC(struct part) parts;
	struct intern texts; /* of each source */
	VEC(uint64_t) copies; /* by text */
	bool has_too_many;
};

static void on_attachment(void *context, const struct attachment *attachment)
{
	const void *key[] = { attachment->source, attachment->text };
	struct imported *imported = context;

	if (!starts_with(attachment->name, PREFIX))
		return;

	uint32_t text = intern_add(&imported->texts, key, sizeof(key));

	if (++*vec_slot(&imported->copies, text) > MAX_COPIES)
		imported->has_too_many = true;
	else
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
	if (imported->has_too_many)
		log_warning("left out the copies of an imported table beyond the first %d",
			    MAX_COPIES);
	vec_free(&imported->parts);
	vec_free(&imported->copies);
	intern_free(&imported->texts);
}

const struct tabulator imported_tabulator = {
	.state_size = sizeof(struct imported),
	.visitor = { .attachment = on_attachment },
	.finish = finish,
};
