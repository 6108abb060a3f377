// SPDX-License-Identifier: MIT
/* What the subcommands that read reports share: the REPORT operands and their filters. */
#pragma once

#include "analysis/table.h"
#include "cli/options.h"
#include "report/reader.h"

struct report_input {
	const char *from, *to;
	struct report_filter filter;
	struct report *report;
};

/* For a group whose base is a struct report_input. */
extern const struct cli_option report_input_options[];

/* One or more paths as one report, which the caller closes in any case. Logs its failure. */
int report_open_all(char **paths, int count, struct report **out);
/* Open @count paths as input->report, filtered. Returns an exit status. */
int report_input_open(struct report_input *input, char **paths, int count);
void report_input_close(struct report_input *input);

/* Keep only the table that --table names. Logs a usage error. */
int report_input_choose_table(struct tables *tables, const char *name);
