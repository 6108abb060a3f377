// SPDX-License-Identifier: MIT
#include "base/log.h"
#include "base/supervisor.h"
#include "cli/commands.h"
#include "cli/kernel_options.h"
#include "cli/recorder.h"
#include "cli/remote.h"

static int run_profile(void *context)
{
	struct plan *plan = context;
	struct recorder recorder;
	int err = recorder_open(&recorder, &plan->arguments.settings) ?:
			  recorder_begin(&recorder, plan);

	if (!err) {
		recorder_wait(&recorder, -1);
		err = recorder_end(&recorder);
	}

	/* First, so that the collectors' memory is free for the summary. */
	int command_status = recorder_close(&recorder);

	if (!err)
		err = results_publish(&plan->results);
	results_close(&plan->results);
	return command_status ?: err ? EXIT_FAILED : EXIT_DONE;
}

static int profile_elsewhere(struct plan *plan, struct remote *remote)
{
	struct results *results = &plan->results;
	struct fanout_result gathered = {};

	if (results_create(results, getpid()))
		return EXIT_FAILED;
	log_info("profiling remotely; Ctrl-C finishes the report");

	int err = remote_run(remote, &plan->arguments.settings.selection,
			     (struct fanout_plan){ .spool_directory = results->directory ?: "." },
			     results->fd, &gathered);

	if (!gathered.has_data)
		results_discard(results);
	if (!gathered.has_data || results_publish(results) || err)
		return EXIT_FAILED;
	return gathered.exit_status ?: gathered.missing ? EXIT_PARTIAL : EXIT_DONE;
}

static int run(int argc, char **argv)
{
	AUTO(plan_free) struct plan plan = PLAN_INIT;
	AUTO(remote_deinit) struct remote remote;
	const struct cli_group groups[] = {
		{ collect_options, &plan.arguments },
		{ plan_options, &plan },
		{ results_options, &plan.results },
		{ selection_options, &plan.arguments.settings.selection },
		{ remote_options, &remote },
		{ kernel_options },
	};
	struct cli_operands operands;

	remote_init(&remote, argv);
	if (!cli_parse(&profile_command, groups, ARRAY_SIZE(groups), argv, &operands))
		return operands.exit_status;
	plan.arguments.is_for_other_hosts =
		remote_is_wanted(&remote, &plan.arguments.settings.selection);
	if (collect_arguments_finish(&plan.arguments, &operands, RECORDER_DEFAULT_HZ) ||
	    remote_check(&remote, &plan.arguments.settings.selection) ||
	    results_claim_stdout(&plan.results) || results_check(&plan.results))
		return EXIT_USAGE;
	if (plan.arguments.is_for_other_hosts)
		return profile_elsewhere(&plan, &remote);
	return supervise(run_profile, &plan);
}

const struct cli_command profile_command = {
	.name = "profile",
	.alias = "profiling",
	.summary = "Record where the time goes",
	.usage = "[options] [target] [[--] COMMAND ARG...]",
	.examples = "profile -o report python train.py\n"
		    "profile --delay=2m -p=30 -o warm python train.py\n"
		    "profile -p=10 --tree=4120\n"
		    "profile -p=30 --host=node1 --sudo --match=train.py\n"
		    "profile -r=os,memory -p=10m --output=/var/tmp",
	.takes_command = true,
	.run = run,
};
