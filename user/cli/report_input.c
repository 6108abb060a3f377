// SPDX-License-Identifier: MIT
#include "cli/report_input.h"

#include <time.h>

#include "analysis/clocks.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"

#define FIELD(name) offsetof(struct report_input, name)

const struct cli_option report_input_options[] = {
	{ 0, "from", "TIME",
	  "Start here: 30s after the report's start, -5m before its end, a local time such as "
	  "03:12 or '2026-01-31 03:12:30', or @SECONDS since 1970",
	  cli_set_text, FIELD(from) },
	{ 0, "to", "TIME", "End here", cli_set_text, FIELD(to) },
	{ 0, "pid", "LIST", "Only these processes", cli_set_ranges, FIELD(filter.pids) },
	{ 0, "rank", "LIST", "Only these ranks, such as 0,3-7", cli_set_ranges,
	  FIELD(filter.ranks) },
	{},
};

struct span {
	uint64_t start_ns, end_ns;
};

static int parse_calendar_time(const char *text, const struct span *span, uint64_t *out_ns)
{
	static const char *const formats[] = {
		"%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M",
		"%Y-%m-%d",	     "%H:%M:%S",	  "%H:%M",
	};
	time_t end = span->end_ns / NS_PER_S;

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		struct tm when;

		localtime_r(&end, &when);
		when.tm_hour = when.tm_min = when.tm_sec = 0;

		const char *rest = strptime(text, formats[i], &when);
		bool has_date = starts_with(formats[i], "%Y");

		if (!rest || (*rest && !streq(rest, "Z")))
			continue;

		time_t (*convert)(struct tm *) = *rest ? timegm : mktime;
		struct tm day_before = when;

		when.tm_isdst = day_before.tm_isdst = -1;
		day_before.tm_mday--;

		time_t seconds = convert(&when), earlier = convert(&day_before);

		/* A time of day is its last occurrence within the report. */
		if (!has_date && seconds > end && earlier >= (time_t)(span->start_ns / NS_PER_S))
			seconds = earlier;
		if (seconds <= 0)
			return -ERANGE;
		*out_ns = MIN((uint64_t)seconds, INT64_MAX / NS_PER_S) * NS_PER_S;
		return 0;
	}
	return -EINVAL;
}

static int parse_time(const char *spelling, const char *typed, const struct span *span,
		      uint64_t *out_ns)
{
	if (!typed)
		return 0;

	AUTO_FREE char *copy = xstrdup(typed);
	const char *text = text_trim(copy);
	bool prefixed = *text == '-' || *text == '+' || *text == '@';
	uint64_t ns;

	if (parse_duration(text + prefixed, &ns) == 0)
		*out_ns = *text == '@' ? MAX(ns, 1) :
			  *text == '-' ? span->end_ns - MIN(ns, span->end_ns - 1) :
					 span->start_ns + ns;
	else if (parse_calendar_time(text, span, out_ns))
		return log_fail(-EINVAL,
				"%s takes a time such as 30s, -5m, 03:12 or '2026-01-31 03:12:30', "
				"not '%s'",
				spelling, typed);
	return 0;
}

static int resolve_times(struct report_input *input)
{
	struct report_filter *filter = &input->filter;
	char start[32], end[32];
	struct span span;

	if (report_time_span(input->report, &span.start_ns, &span.end_ns))
		return EXIT_FAILED;
	if (parse_time("--from", input->from, &span, &filter->from_ns) ||
	    parse_time("--to", input->to, &span, &filter->to_ns))
		return EXIT_USAGE;
	if (filter->to_ns && filter->to_ns <= filter->from_ns)
		return log_fail(EXIT_USAGE, "--to must be later than --from");
	if (filter->from_ns <= span.end_ns && (!filter->to_ns || filter->to_ns > span.start_ns))
		return EXIT_DONE;
	clock_format(span.start_ns, "%F %T", start, sizeof(start));
	clock_format(span.end_ns, "%F %T", end, sizeof(end));
	return log_fail(EXIT_FAILED, "nothing lies in that time range: the report covers %s to %s",
			start, end);
}

int report_open_all(char **paths, int count, struct report **out)
{
	int err = report_open(paths[0], out);

	for (int i = 1; !err && i < count; i++)
		err = report_add(*out, paths[i]);
	return err;
}

int report_input_open(struct report_input *input, char **paths, int count)
{
	if (count < 1)
		return log_fail(EXIT_USAGE, "name a report: a .xsysrep file or a directory of "
					    "them");
	if (report_open_all(paths, count, &input->report))
		return EXIT_FAILED;
	clocks_align(input->report);
	report_set_filter(input->report, &input->filter);
	return input->from || input->to ? resolve_times(input) : EXIT_DONE;
}

void report_input_close(struct report_input *input)
{
	report_close(input->report);
	vec_free(&input->filter.pids);
	vec_free(&input->filter.ranks);
}

int report_input_choose_table(struct tables *tables, const char *name)
{
	AUTO_FREE const char **names = xcalloc(tables->list.len + 1, sizeof(char *));

	for (size_t i = 0; i < tables->list.len; i++)
		names[i] = tables->list.items[i]->name;

	int index = cli_choose("--table", name, names);

	if (index >= 0)
		tables_keep_only(tables, index);
	return index < 0 ? index : 0;
}
