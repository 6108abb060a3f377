// SPDX-License-Identifier: MIT
/* The tables about the run itself: "health", "cut_stacks", "runs", and the notes. */
#include "analysis/stats.h"
#include "base/clock.h"

struct run {
	uint64_t samples, incomplete, guessed;
	VEC(uint64_t) cuts_by_frame;
	VEC(struct note) notes;
};

static void on_sample(void *context, const struct sample *sample)
{
	const struct stack *stack = sample->stack;
	struct run *run = context;

	run->samples++;
	run->guessed += stack && stack->guessed;
	run->incomplete += !stack || !stack->complete;
	if (stack && stack->cut)
		++*vec_slot(&run->cuts_by_frame, stack->cut->index);
}

static void on_note(void *context, const struct note *note)
{
	struct run *run = context;

	vec_push(&run->notes, *note);
}

static void tabulate_health(const struct run *run, struct tables *tables)
{
	struct table *table = tables_get(tables, "health");
	struct row *row = table->rows.len ? table->rows.items[0] : table_add_row(table);

	table_set(table, row, "samples", cell_integer(run->samples));
	table_set(table, row, "incomplete_stacks", cell_integer(run->incomplete));
	table_set(table, row, "guessed_stacks", cell_integer(run->guessed));
	table_declare(table, "lost_events,self_cpu_s,bpf_cpu_s");
}

static void tabulate_cuts(const struct run *run, const struct catalog *catalog, struct table *table)
{
	table_declare(table, "reason,samples");
	for (size_t i = 0; i < run->cuts_by_frame.len; i++) {
		if (!run->cuts_by_frame.items[i])
			continue;

		struct row *row = table_add_row(table);

		table_set(table, row, "reason", cell_text(catalog->frames.items[i]->file));
		table_set(table, row, "samples", cell_integer(run->cuts_by_frame.items[i]));
	}
	table_sort(table, "samples");
}

static void tabulate_sources(const struct catalog *catalog, struct table *table)
{
	vec_foreach(entry, &catalog->sources) {
		const struct source *source = *entry;
		char start[40];

		if (!source->end_ns)
			continue;

		struct row *row = table_add_row(table);

		clock_format(source->start_ns, "%FT%T%z", start, sizeof(start));
		table_set(table, row, "host", cell_text(source->host));
		table_set(table, row, "start", cell_text(start));
		table_set(table, row, "duration_s",
			  cell_seconds(source->end_ns - source->start_ns));
	}
}

static void tabulate_notes(const struct run *run, struct tables *tables)
{
	static const struct {
		const char *table, *subject, *text;
	} names[NOTE_KINDS] = {
		[NOTE_FACT] = { "facts", "fact", "value" },
		[NOTE_UNAVAILABLE] = { "unavailable", "source", "reason" },
		[NOTE_WARNING] = { "warnings", "source", "warning" },
	};

	for (enum note_kind kind = 0; kind < NOTE_KINDS; kind++) {
		struct table *table = tables_get(tables, names[kind].table);

		table_declare(table, "host");
		table_declare(table, names[kind].subject);
		table_declare(table, names[kind].text);
		vec_foreach(note, &run->notes) {
			if (note->kind != kind)
				continue;

			struct row *row = table_add_row(table);

			table_set(table, row, "host", cell_text(note->source->host));
			table_set(table, row, names[kind].subject, cell_text(note->subject));
			table_set(table, row, names[kind].text, cell_text(note->text));
		}
	}
}

static void finish(void *state, const struct catalog *catalog, struct tables *tables)
{
	struct run *run = state;

	tabulate_health(run, tables);
	tabulate_cuts(run, catalog, tables_get(tables, "cut_stacks"));
	tabulate_sources(catalog, tables_get(tables, "runs"));
	tabulate_notes(run, tables);
	vec_free(&run->cuts_by_frame);
	vec_free(&run->notes);
}

const struct tabulator run_tabulator = {
	.state_size = sizeof(struct run),
	.visitor = { .sample = on_sample, .note = on_note },
	.finish = finish,
};
