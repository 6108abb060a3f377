// SPDX-License-Identifier: MIT
#include "base/log.h"
#include "base/output.h"
#include "base/supervisor.h"
#include "cli/collect_options.h"
#include "cli/commands.h"
#include "cli/kernel_options.h"
#include "collect/session.h"
#include "device/device.h"
#include "kernel/btf.h"
#include "kernel/checks.h"
#include "render/tables.h"

/* Runtimes depend on the target, not on the host. */
#define HOST_TYPES ((RESOURCE_TYPES | TRACE_TYPES) & ~RUNTIME_TYPES)
#define TRIAL_HZ 99

enum status_format { STATUS_TEXT, STATUS_JSON };

static const struct cli_option options_table[] = {
	{ 0, "format", "FORMAT", "How to print; text by default", cli_set_choice,
	  .choices = (const char *const[]){ "text", "json", NULL } },
	{},
};

static struct check check_type(const struct session *session, enum collect_type type)
{
	const char *missing = session_missing_sources(session, type);
	bool served = session->types & TYPE_BIT(type);

	return (struct check){
		.name = xasprintf("-%c=%s", TYPE_BIT(type) & TRACE_TYPES ? 't' : 'r',
				  collect_type_names[type]),
		.detail = xstrdup(missing	 ?:
					  served ? "ready" :
						   "it has no collector"),
		.status = !served ? CHECK_UNAVAILABLE :
			  missing ? CHECK_PARTIAL :
				    CHECK_OK,
	};
}

static struct check check_devices(void)
{
	const struct device_inventory *inventory = device_inventory();
	struct buffer found = {};

	device_describe_all(&inventory->devices, &found);
	if (found.len)
		return (struct check){ xstrdup("devices"), found.data, CHECK_OK };
	return (struct check){
		.name = xstrdup("devices"),
		.detail = xstrdup(inventory->why_none.data),
		.status = CHECK_UNAVAILABLE,
		.lost = "-r=aicore and dvpp, and the devices' part of memory, link and power",
		.remedy = "install the vendor's driver; in Docker, --gpus=all, or the Ascend "
			  "runtime",
	};
}

/* Opens every collector, so that real programs meet the verifier, and real devices are asked. */
static int check_collectors(check_list *checks)
{
	struct collect_arguments arguments = {
		.allows_msprof = true,
		.has_resources = true,
		.settings = { .types = HOST_TYPES, .optional_types = HOST_TYPES },
	};
	struct session session = {};

	/* xsys is never its own target, so this selects nothing. */
	vec_push(&arguments.settings.selection.pids, (struct id_range){ getpid(), getpid() });

	int err = collect_arguments_finish(&arguments, &(struct cli_operands){}, TRIAL_HZ) ?:
			  session_open(&session, &arguments.settings);

	for (int type = 0; !err && type < NR_COLLECT_TYPES; type++)
		if (HOST_TYPES & TYPE_BIT(type))
			vec_push(checks, check_type(&session, type));
	session_close(&session);
	collect_arguments_free(&arguments);
	return err;
}

static struct row *add_row(struct table *table, const char *name, const char *status,
			   const char *detail)
{
	struct row *row = table_add_row(table);

	table_set(table, row, "check", cell_text(name));
	table_set(table, row, "status", cell_text(status));
	table_set(table, row, "detail", cell_text(detail));
	return row;
}

static const char *status_name(const struct check *check)
{
	static const char *const names[] = { "ok", "fallback", "partial", "unavailable",
					     "untried" };

	return names[check->status];
}

static void tabulate_for_scripts(struct table *table, const struct check *check)
{
	struct row *row = add_row(table, check->name, status_name(check), check->detail);

	table_set(table, row, "lost", cell_text(check->lost));
	table_set(table, row, "remedy", cell_text(check->remedy));
}

/* Sentences side by side fit no terminal, so each gets a line. */
static void tabulate_for_people(struct table *table, const struct check *check)
{
	AUTO_FREE char *detail = xstrdup(check->detail);

	for (char *sentence = detail, *end; sentence; sentence = end ? end + 2 : NULL) {
		bool first = sentence == detail;

		end = strstr(sentence, ". ");
		if (end)
			*end = '\0';
		add_row(table, first ? check->name : " ", first ? status_name(check) : " ",
			sentence);
	}
	if (check->lost) {
		add_row(table, " ", "  loses", check->lost);
		add_row(table, " ", "  remedy", check->remedy);
	}
}

static int report_status(void *context)
{
	programs_route_log();
	if (btf_provide())
		return EXIT_FAILED;

	bool is_json = *(unsigned int *)context == STATUS_JSON;
	AUTO(checks_free) check_list checks = {};
	AUTO(tables_free) struct tables tables = {};
	struct table *table = tables_get(&tables, "checks");
	bool can_collect = checks_run(&checks);

	vec_push(&checks, check_devices());
	can_collect = can_collect && !check_collectors(&checks);
	vec_foreach(check, &checks)
		(is_json ? tabulate_for_scripts : tabulate_for_people)(table, check);
	if (is_json)
		render_tables_json(stdout, &tables);
	else
		render_tables_text(stdout, &tables, 0);
	return output_close(stdout, NULL) || !can_collect ? EXIT_FAILED : EXIT_DONE;
}

static int run(int argc, char **argv)
{
	unsigned int format = STATUS_TEXT;
	const struct cli_group groups[] = { { options_table, &format }, { kernel_options } };
	struct cli_operands operands;

	if (!cli_parse(&status_command, groups, ARRAY_SIZE(groups), argv, &operands))
		return operands.exit_status;
	if (operands.count)
		return log_fail(EXIT_USAGE, "status checks the host, and takes no '%s'",
				operands.values[0]);
	return supervise(report_status, &format);
}

const struct cli_command status_command = {
	.name = "status",
	.summary = "Check what this host lets xsys do, and how to mend the rest",
	.usage = "[options]",
	.examples = "status\n"
		    "status --format=json",
	.run = run,
};
