// SPDX-License-Identifier: MIT
#include "base/supervisor.h"
#include "cli/commands.h"
#include "cli/kernel_options.h"
#include "cli/recorder.h"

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

static int run(int argc, char **argv)
{
	AUTO(plan_free) struct plan plan = PLAN_INIT;
	const struct cli_group groups[] = {
		{ collect_options, &plan.arguments },
		{ plan_options, &plan },
		{ results_options, &plan.results },
		{ selection_options, &plan.arguments.settings.selection },
		{ kernel_options },
	};
	struct cli_operands operands;

	if (!cli_parse(&profile_command, groups, ARRAY_SIZE(groups), argv, &operands))
		return operands.exit_status;
	if (collect_arguments_finish(&plan.arguments, &operands, RECORDER_DEFAULT_HZ) ||
	    results_check(&plan.results))
		return EXIT_USAGE;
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
		    "profile -r=os,memory -p=10m --output=/var/tmp",
	.takes_command = true,
	.run = run,
};
