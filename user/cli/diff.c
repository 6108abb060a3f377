// SPDX-License-Identifier: MIT
#include "base/log.h"
#include "base/output.h"
#include "cli/commands.h"
#include "cli/report_input.h"
#include "render/diff_overview.h"
#include "render/diff_svg.h"
#include "render/tables.h"

enum diff_format { DIFF_TEXT, DIFF_CSV, DIFF_JSON, DIFF_SVG, DIFF_BY_FILE_NAME };

struct diff_arguments {
	unsigned int format, type;
	const char *table, *path;
	bool normalize, force;
	struct report_input input; /* only its options are used */
};

/* What one side reads. */
struct side {
	char *path;
	id_ranges *chosen_from; /* the list of the input's filter that names both sides, or NULL */
	uint32_t id;
};

#define FIELD(name) offsetof(struct diff_arguments, name)

static const char *const format_names[] = { "text", "csv", "json", "svg", NULL };

static const struct cli_option options_table[] = {
	{ 0, "format", "FORMAT",
	  "Tables, or with svg a flame graph; by default what -o ends in, else text",
	  cli_set_choice, FIELD(format), .choices = format_names },
	{ 0, "type", "TYPE", "Which stacks; cpu by default", cli_set_choice, FIELD(type),
	  .choices = (const char *const[]){ "cpu", "offcpu", NULL } },
	{ 0, "normalize", NULL, "Scale A's stacks to B's total, for runs of different lengths",
	  cli_set_flag, FIELD(normalize) },
	{ 0, "table", "NAME", "Only this table, with all its rows", cli_set_text, FIELD(table) },
	{ 'o', "output", "FILE", "Write here instead of to stdout", cli_set_text, FIELD(path) },
	{ 'f', "force", NULL, "Replace FILE if it exists", cli_set_flag, FIELD(force) },
	{},
};

static bool take_pair(id_ranges *list, struct side *sides)
{
	size_t count = 0;

	vec_foreach(range, list) {
		for (uint64_t id = range->first; id <= range->last; id++) {
			if (count == NR_SIDES)
				return false;
			sides[count].chosen_from = list;
			sides[count++].id = id;
		}
	}
	return count == NR_SIDES;
}

static int choose_sides(struct report_filter *filter, const struct cli_operands *operands,
			struct side *sides)
{
	if (operands->count != 2 &&
	    (operands->count != 1 ||
	     !take_pair(filter->ranks.len ? &filter->ranks : &filter->pids, sides)))
		return log_fail(EXIT_USAGE, "diff takes two reports, or one with two ranks "
					    "(--rank=0,2) or two processes (--pid=41,42)");
	sides[SIDE_A].path = operands->values[0];
	sides[SIDE_B].path = operands->values[operands->count - 1];
	return EXIT_DONE;
}

static bool has_process(const struct catalog *catalog, bool by_rank, uint32_t id)
{
	vec_foreach(process, &catalog->processes)
		if (by_rank ? (*process)->rank == (int64_t)id : (*process)->pid == id)
			return true;
	return false;
}

static int add_side(struct diff *diff, enum diff_side index, struct side *side,
		    const struct diff_arguments *arguments)
{
	struct report_input input = arguments->input;
	bool by_rank = side->chosen_from == &arguments->input.filter.ranks;
	const char *kind = by_rank ? "rank" : "pid";
	struct id_range only = { side->id, side->id };
	AUTO_FREE char *label = side->chosen_from ?
					xasprintf("%s %u of %s", kind, side->id, side->path) :
					xstrdup(side->path);

	if (side->chosen_from)
		*(by_rank ? &input.filter.ranks : &input.filter.pids) = (id_ranges){ &only, 1, 1 };
	diff->labels[index] = intern_string(&diff->strings, label);

	int status = report_input_open(&input, &side->path, 1);
	AUTO_REPORT struct report *report = input.report;

	if (status || diff_add(diff, index, report, arguments->normalize))
		return status ?: EXIT_FAILED;
	/* The reader has warned already, but half a comparison must not pass for one. */
	if (side->chosen_from && !has_process(report_catalog(report), by_rank, side->id))
		return log_fail(EXIT_FAILED, "%s has no %s %u", side->path, kind, side->id);
	return EXIT_DONE;
}

static int check_stacks(const struct diff *diff, bool needs_stacks)
{
	const double *total_s = diff->nodes.items[0].total.seconds;
	const char *what = diff->type == STACKS_CPU ? "CPU samples" : "waits";
	const char *type = diff->type == STACKS_CPU ? "cpu" : "offcpu";

	if (total_s[SIDE_A] == 0 && total_s[SIDE_B] == 0)
		return needs_stacks || !diff->events.len ?
			       log_fail(EXIT_FAILED, "neither side has %s; profile with -r=%s",
					what, type) :
			       EXIT_DONE;
	for (int side = 0; side < NR_SIDES; side++)
		if (total_s[side] == 0)
			log_warning("%s has no %s", diff->labels[side], what);
	return EXIT_DONE;
}

static int write_diff(const struct diff *diff, const struct diff_arguments *arguments)
{
	AUTO(tables_free) struct tables tables = {};
	FILE *out;

	diff_tabulate(diff, &tables);
	if (arguments->table && report_input_choose_table(&tables, arguments->table))
		return EXIT_USAGE;
	if (output_open(arguments->path, arguments->force, &out))
		return EXIT_FAILED;
	if (arguments->format == DIFF_SVG) {
		render_diff_svg(out, diff);
	} else if (arguments->format == DIFF_JSON) {
		render_tables_json(out, &tables);
	} else if (arguments->format == DIFF_CSV) {
		render_tables_csv(out, &tables);
	} else if (arguments->table) {
		render_tables_text(out, &tables, 0);
	} else {
		render_diff_overview(out, &tables, diff->type == STACKS_CPU);
	}
	return output_close_whole(out, arguments->path, 0) ? EXIT_FAILED : EXIT_DONE;
}

static enum diff_format format_of_path(const char *path)
{
	const char *dot = path ? strrchr(path, '.') : NULL;

	for (int i = 0; dot && format_names[i]; i++)
		if (strcasecmp(dot + 1, format_names[i]) == 0)
			return i;
	return DIFF_TEXT;
}

static int compare(struct diff_arguments *arguments, const struct cli_operands *operands)
{
	AUTO(diff_free) struct diff diff = { .type = arguments->type };
	struct side sides[NR_SIDES] = {};
	int status = choose_sides(&arguments->input.filter, operands, sides);

	if (arguments->format == DIFF_BY_FILE_NAME)
		arguments->format = format_of_path(arguments->path);
	for (int side = SIDE_B; !status && side >= SIDE_A; side--)
		status = add_side(&diff, side, &sides[side], arguments);
	if (!status)
		status = check_stacks(&diff, arguments->format == DIFF_SVG);
	return status ?: write_diff(&diff, arguments);
}

static int run(int argc, char **argv)
{
	struct diff_arguments arguments = { .format = DIFF_BY_FILE_NAME };
	const struct cli_group groups[] = { { options_table, &arguments },
					    { report_input_options, &arguments.input } };
	struct cli_operands operands;
	int status = cli_parse(&diff_command, groups, ARRAY_SIZE(groups), argv, &operands) ?
			     compare(&arguments, &operands) :
			     operands.exit_status;

	report_input_close(&arguments.input);
	return status;
}

const struct cli_command diff_command = {
	.name = "diff",
	.summary = "Show what got slower from one report or rank to another",
	.usage = "[options] A B | --rank=A,B REPORT",
	.examples = "diff before.xsysrep after.xsysrep\n"
		    "diff --rank=0,2 --type=offcpu report.xsysrep\n"
		    "diff -o change.svg before.xsysrep after.xsysrep",
	.run = run,
};
