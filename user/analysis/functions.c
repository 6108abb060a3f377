// SPDX-License-Identifier: MIT
/* Where samples fall: the "functions" and "python_lines" tables. */
#include "analysis/frame_label.h"
#include "analysis/stats.h"
#include "report/names.h"

struct functions {
	VEC(uint64_t) samples_by_stack;
	uint64_t samples;
};

struct tally {
	const struct frame *frame;
	uint64_t self, total;
	const struct stack *counted_in; /* so that recursion counts once */
};

struct tallies {
	struct intern keys;
	VEC(struct tally) list;
	VEC(uint32_t) by_frame; /* an index into the list, plus 1 */
	bool by_line;
};

static void on_sample(void *context, const struct sample *sample)
{
	struct functions *functions = context;

	functions->samples++;
	if (sample->stack)
		++*vec_slot(&functions->samples_by_stack, sample->stack->index);
}

static struct tally *tally_of(struct tallies *tallies, const struct frame *frame)
{
	uint32_t *id = vec_slot(&tallies->by_frame, frame->index);

	if (!*id) {
		uint64_t key[] = { frame->kind, (uintptr_t)frame->function,
				   hash_bytes(frame_module(frame), strlen(frame_module(frame))),
				   *frame->function ? 0 : frame->offset,
				   tallies->by_line ? frame->line : 0 };

		*id = intern_add(&tallies->keys, key, sizeof(key)) + 1;
		vec_slot(&tallies->list, *id - 1)->frame = frame;
	}
	return &tallies->list.items[*id - 1];
}

/* A Python line's own samples include those of the native code that it calls. */
static void count_stack(struct tallies *tallies, const struct stack *stack, uint64_t samples)
{
	bool innermost = true;

	for (const struct stack *node = stack; node; node = node->caller) {
		enum frame_kind kind = node->frame->kind;

		if (kind == FRAME_CUT || (tallies->by_line && kind != FRAME_PYTHON))
			continue;

		struct tally *tally = tally_of(tallies, node->frame);

		tally->self += innermost ? samples : 0;
		tally->total += tally->counted_in == stack ? 0 : samples;
		tally->counted_in = stack;
		innermost = false;
	}
}

static void add_row(struct table *table, const struct tally *tally, uint64_t samples, bool by_line)
{
	struct row *row = table_add_row(table);
	AUTO_BUFFER struct buffer name = {};

	frame_append_function(&name, tally->frame);
	table_set(table, row, "function", cell_text(name.data));
	table_set(table, row, by_line ? "file" : "module", cell_text(frame_module(tally->frame)));
	if (by_line)
		table_set(table, row, "line", cell_integer(tally->frame->line));
	else
		table_set(table, row, "kind", cell_text(frame_kind_name(tally->frame->kind)));
	table_set(table, row, "self_samples", cell_integer(tally->self));
	table_set(table, row, "self_percent", cell_percent(tally->self, samples));
	table_set(table, row, "total_samples", cell_integer(tally->total));
	table_set(table, row, "total_percent", cell_percent(tally->total, samples));
}

static void tabulate(const struct functions *functions, const struct catalog *catalog,
		     struct table *table, bool by_line)
{
	struct tallies tallies = { .by_line = by_line };

	table_declare(table, by_line ? "function,file,line" : "function,module,kind");
	table_declare(table, "self_samples,self_percent,total_samples,total_percent");
	for (size_t i = 0; i < functions->samples_by_stack.len; i++)
		if (functions->samples_by_stack.items[i])
			count_stack(&tallies, catalog->stacks.items[i],
				    functions->samples_by_stack.items[i]);
	vec_foreach(tally, &tallies.list)
		add_row(table, tally, functions->samples, by_line);
	table_sort(table, "total_samples");
	table_sort(table, "self_samples");
	intern_free(&tallies.keys);
	vec_free(&tallies.list);
	vec_free(&tallies.by_frame);
}

static void finish(void *state, const struct catalog *catalog, struct tables *tables)
{
	struct functions *functions = state;

	tabulate(functions, catalog, tables_get(tables, "functions"), false);
	tabulate(functions, catalog, tables_get(tables, "python_lines"), true);
	vec_free(&functions->samples_by_stack);
}

const struct tabulator functions_tabulator = {
	.state_size = sizeof(struct functions),
	.visitor = { .sample = on_sample },
	.finish = finish,
};
