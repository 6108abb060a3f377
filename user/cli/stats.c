// SPDX-License-Identifier: MIT
#include "analysis/stats.h"
#include "base/log.h"
#include "base/output.h"
#include "cli/commands.h"
#include "cli/report_input.h"
#include "render/tables.h"

#define ROWS_IN_OVERVIEW 20

enum stats_format { STATS_TEXT, STATS_CSV, STATS_JSON };

struct stats_options {
	unsigned int format;
	char *table;
};

static const struct cli_option options_table[] = {
	{ 0, "format", "FORMAT", "How to print; text by default", cli_set_choice,
	  offsetof(struct stats_options, format),
	  .choices = (const char *const[]){ "text", "csv", "json", NULL } },
	{ 0, "table", "NAME", "Only this table, with all its rows", cli_set_text,
	  offsetof(struct stats_options, table) },
	{},
};

static int run(int argc, char **argv)
{
	AUTO(report_input_close) struct report_input input = {};
	AUTO(tables_free) struct tables tables = {};
	struct stats_options options = {};
	const struct cli_group groups[] = { { options_table, &options },
					    { report_input_options, &input } };
	struct cli_operands operands;

	if (!cli_parse(&stats_command, groups, ARRAY_SIZE(groups), argv, &operands))
		return operands.exit_status;

	int status = report_input_open(&input, operands.values, operands.count);

	if (status)
		return status;
	if (stats_compute(input.report, &tables))
		return EXIT_FAILED;
	if (options.table && report_input_choose_table(&tables, options.table))
		return EXIT_USAGE;
	if (options.format == STATS_JSON)
		render_tables_json(stdout, &tables);
	else if (options.format == STATS_CSV)
		render_tables_csv(stdout, &tables);
	else
		render_tables_text(stdout, &tables, options.table ? 0 : ROWS_IN_OVERVIEW);
	return output_close(stdout, NULL) ? EXIT_FAILED : EXIT_DONE;
}

const struct cli_command stats_command = {
	.name = "stats",
	.summary = "Print a report's summary tables",
	.usage = "[options] REPORT...",
	.examples = "stats report.xsysrep\n"
		    "stats --table=functions --rank=2 report.xsysrep\n"
		    "stats --format=json --from=10s --to=20s results/",
	.run = run,
};
