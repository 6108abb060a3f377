// SPDX-License-Identifier: MIT
#include "base/log.h"
#include "base/output.h"
#include "cli/commands.h"
#include "cli/report_input.h"
#include "render/export.h"

struct export_arguments {
	const struct export_format *format;
	struct export_options options;
};

#define FIELD(name) offsetof(struct export_arguments, name)

static int set_format(const struct cli_value *value)
{
	unsigned int index;
	struct cli_value choice = *value;

	choice.field = &index;

	int err = cli_set_choice(&choice);

	if (!err)
		*(const struct export_format **)value->field = export_formats[index];
	return err;
}

static int write_export(struct report *report, const struct export_arguments *arguments)
{
	const char *path = arguments->options.path;
	FILE *out;

	if (arguments->format->write_directory)
		return arguments->format->write_directory(report, &arguments->options) ?
			       EXIT_FAILED :
			       EXIT_DONE;
	if (output_open(path, arguments->options.replace, &out))
		return EXIT_FAILED;

	int err = arguments->format->write(out, report, &arguments->options);

	return output_close_whole(out, path, err) ? EXIT_FAILED : EXIT_DONE;
}

static int run(int argc, char **argv)
{
	AUTO_FREE const char **names = export_format_names();
	const struct cli_option options_table[] = {
		{ 0, "format", "FORMAT", "What to write", set_format, FIELD(format),
		  .choices = names },
		{ 0, "type", "TYPE", "Which stacks; cpu by default", cli_set_choice,
		  FIELD(options.type), .choices = (const char *const[]){ "cpu", "offcpu", NULL } },
		{ 'o', "output", "FILE", "Write here instead of to stdout", cli_set_text,
		  FIELD(options.path) },
		{ 0, "full", NULL, "Hide no idle thread and no frame in a dump's text",
		  cli_set_flag, FIELD(options.full) },
		{ 'f', "force", NULL, "Replace FILE if it exists", cli_set_flag,
		  FIELD(options.replace) },
		{},
	};
	AUTO(report_input_close) struct report_input input = {};
	struct export_arguments arguments = {};
	const struct cli_group groups[] = { { options_table, &arguments },
					    { report_input_options, &input } };
	struct cli_operands operands;

	if (!cli_parse(&export_command, groups, ARRAY_SIZE(groups), argv, &operands))
		return operands.exit_status;
	if (!arguments.format)
		return log_fail(EXIT_USAGE, "export needs a format, such as --format=folded");
	if (arguments.format->binary && !arguments.options.path)
		return log_fail(EXIT_USAGE, "%s is not text; name a %s with -o",
				arguments.format->name,
				arguments.format->write ? "file" : "directory");

	int status = report_input_open(&input, operands.values, operands.count);
	uint64_t start_ns, end_ns;

	/* An old export is replaced only if there is something to replace it with. */
	if (!status && arguments.options.replace &&
	    report_time_span(input.report, &start_ns, &end_ns))
		return EXIT_FAILED;
	return status ?: write_export(input.report, &arguments);
}

const struct cli_command export_command = {
	.name = "export",
	.summary = "Convert a report for other tools",
	.usage = "--format=FORMAT [options] REPORT...",
	.examples = "export --format=folded report.xsysrep\n"
		    "export --format=folded --type=offcpu -o waits.folded report.xsysrep\n"
		    "export --format=pprof -o cpu.pb.gz report.xsysrep\n"
		    "export --format=perfetto --from=10s --to=20s -o run.pftrace report.xsysrep\n"
		    "export --format=sqlite -o run.db report.xsysrep\n"
		    "export --format=csv -o counters.csv report.xsysrep",
	.run = run,
};
