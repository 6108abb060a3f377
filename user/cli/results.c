// SPDX-License-Identifier: MIT
#include "cli/results.h"

#include <fcntl.h>
#include <sys/utsname.h>

#include "analysis/stats.h"
#include "base/buffer.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/output.h"
#include "base/text.h"
#include "cluster/agent.h"
#include "render/export.h"
#include "render/summary.h"
#include "render/tables.h"
#include "report/format.h"

#define FIELD(name) offsetof(struct results, name)

const struct cli_option results_options[] = {
	{ 0, "output", "DIR", "Make the result directory here instead of in the working directory",
	  cli_set_text, FIELD(parent) },
	{ 'o', NULL, "NAME",
	  "Write only NAME.xsysrep, or in profile - for stdout; %h is the host, %p the pid, %t the "
	  "time, %q{VAR} a variable",
	  cli_set_text, FIELD(pattern) },
	{ 'f', "force", NULL, "Replace NAME.xsysrep if it exists", cli_set_flag, FIELD(force) },
	{},
};

/* Expands the "q{VAR}" at @code, and returns its last character. */
static const char *expand_variable(struct buffer *name, const char *code)
{
	const char *end = code[1] == '{' ? strchr(code, '}') : NULL;

	if (!end) {
		log_error("-o has a %%q without {VAR}");
		return NULL;
	}

	AUTO_FREE char *variable = xstrndup(code + 2, end - code - 2);
	const char *value = getenv(variable);

	if (!value) {
		log_error("-o uses the variable %s, which is not set", variable);
		return NULL;
	}
	buffer_printf(name, "%s", value);
	return end;
}

int report_name_expand(const char *pattern, unsigned int pid, char **path)
{
	AUTO_BUFFER struct buffer name = {};
	struct utsname system;

	uname(&system);
	for (const char *at = pattern; *at; at++) {
		if (*at != '%' || *++at == '%')
			buffer_append(&name, at, 1);
		else if (*at == 'h')
			buffer_printf(&name, "%s", system.nodename);
		else if (*at == 'p')
			buffer_printf(&name, "%u", pid);
		else if (*at == 't')
			buffer_printf(&name, "%s", clock_timestamp(clock_wall_ns()).text);
		else if (*at != 'q')
			return log_fail(-EINVAL,
					"-o knows %%h, %%p, %%t, %%q{VAR} and %%%%, not '%%%.1s'",
					at);
		else if (!(at = expand_variable(&name, at)))
			return -EINVAL;
	}
	if (!name.data || !*path_basename(name.data))
		return log_fail(-EINVAL, "-o takes a report's name; for a directory use --output");
	*path = xasprintf("%s%s", name.data,
			  ends_with(name.data, REPORT_SUFFIX) ? "" : REPORT_SUFFIX);
	return 0;
}

int report_name_check(const char *pattern)
{
	AUTO_FREE char *path = NULL;

	if (streq(pattern, "-"))
		log_warning("only profile and stack send a report to stdout; this one will be the "
			    "file -" REPORT_SUFFIX);
	return report_name_expand(pattern, 0, &path);
}

int results_check(const struct results *results)
{
	if (results->pattern && results->parent)
		return log_fail(-EINVAL, "give -o for one report or --output for a directory, not "
					 "both");
	return !results->pattern || results->streams ? 0 : report_name_check(results->pattern);
}

static char *resolve(const struct results *results, const char *path)
{
	if (!results->base || *path == '/')
		return xstrdup(path);
	return streq(path, ".") ? xstrdup(results->base) : xasprintf("%s/%s", results->base, path);
}

int results_claim_stdout(struct results *results)
{
	if (agent_is_active())
		*results = (struct results){ .pattern = "-", .fd = -1 };
	if (!results->pattern || !streq(results->pattern, "-"))
		return 0;
	if (isatty(STDOUT_FILENO))
		return log_fail(-EINVAL, "-o - writes a report, which is not text; redirect "
					 "stdout");
	results->streams = true;
	results->report_path = xstrdup("stdout");
	results->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	return 0;
}

int results_create(struct results *results, unsigned int pid)
{
	if (results->streams)
		return 0;

	AUTO_FREE char *parent = resolve(results, results->parent ?: ".");
	AUTO_FREE char *name = NULL;
	int err = results->pattern ? report_name_expand(results->pattern, pid, &name) :
				     output_make_result_directory(parent, "profiling_result", "",
								  &results->directory);

	if (err)
		return err;
	if (name)
		results->report_path = resolve(results, name);
	if (results->directory)
		results->report_path = xasprintf("%s/report" REPORT_SUFFIX, results->directory);
	return output_create(results->report_path, results->force, &results->fd);
}

void results_discard(const struct results *results)
{
	if (results->fd >= 0 && !results->streams)
		unlink(results->report_path);
	if (results->directory)
		rmdir(results->directory);
}

struct contents {
	struct report *report;
	struct tables tables;
};

/* Writes @table as CSV, else @format, else the summary. */
static int write_file(const struct results *results, const char *name,
		      const struct contents *contents, const struct table *table,
		      const struct export_format *format)
{
	AUTO_FREE char *path = xasprintf("%s/%s%s", results->directory, name, table ? ".csv" : "");
	FILE *out;
	int err = output_open(path, false, &out);

	if (err)
		return err;
	if (table)
		render_table_csv(out, table);
	else if (format)
		err = format->write(out, contents->report,
				    &(struct export_options){ .path = path });
	else
		render_summary(out, &contents->tables);
	return output_close(out, path) ?: err;
}

static int fill_directory(const struct results *results, const struct contents *contents)
{
	int err = write_file(results, "summary.txt", contents, NULL, NULL);

	vec_foreach(table, &contents->tables.list)
		if (!err && (*table)->rows.len)
			err = write_file(results, (*table)->name, contents, *table, NULL);
	err = err ?: write_file(results, "timeseries.csv", contents, NULL, &csv_format);
	return err ?: write_file(results, "report.html", contents, NULL, &html_format);
}

int results_publish(const struct results *results)
{
	if (results->streams)
		return 0;

	struct contents contents = { report_from_fd(results->fd, results->report_path) };
	int err = stats_compute(contents.report, &contents.tables);

	if (!err) {
		if (results->directory)
			err = fill_directory(results, &contents);
		render_summary(stdout, &contents.tables);
		printf("\n%s: ", results->directory ? "Results" : "Report");
		text_print(stdout, results->directory ?: results->report_path, 0);
		putchar('\n');
	}
	tables_free(&contents.tables);
	report_close(contents.report);
	return err;
}

void results_close(struct results *results)
{
	cleanup_close(&results->fd);
	free(results->directory);
	free(results->report_path);
	results->fd = -1;
	results->directory = results->report_path = NULL;
}
