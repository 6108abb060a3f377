// SPDX-License-Identifier: MIT
#include <signal.h>

#include "base/log.h"
#include "base/supervisor.h"
#include "base/units.h"
#include "cli/collect_options.h"
#include "cli/commands.h"
#include "cli/kernel_options.h"
#include "cli/results.h"
#include "cli/signals.h"
#include "collect/session.h"

#define DEFAULT_HZ 99
#define PROGRESS_BAR_WIDTH 24

struct profile {
	struct collect_arguments arguments;
	struct results results;
	struct session session;
	int signal_fd;
	bool interrupted;
};

static void stop(void *context)
{
	struct profile *profile = context;

	loop_stop(profile->session.loop);
}

static void show_progress(const struct session *session)
{
	uint64_t elapsed_ns = clock_now_ns() - session->start_ns;
	uint64_t duration_ns = session->settings->duration_ns;
	AUTO_BUFFER struct buffer line = {};

	if (duration_ns) {
		for (int i = 0; i < PROGRESS_BAR_WIDTH; i++)
			buffer_printf(&line, "%s%c", i ? "" : "[",
				      i * (duration_ns / PROGRESS_BAR_WIDTH) < elapsed_ns ? '#' :
											    '.');
		buffer_printf(&line, "] ");
	}
	buffer_printf(&line, "%s", format_duration(elapsed_ns / NS_PER_S * NS_PER_S).text);
	if (duration_ns)
		buffer_printf(&line, " of %s", format_duration(duration_ns).text);
	buffer_printf(&line, ", %s written; Ctrl-C finishes the report",
		      format_size(report_file_bytes(session->report)).text);
	log_progress(line.data);
}

static void on_pulse(void *context)
{
	struct profile *profile = context;
	struct session *session = &profile->session;

	/* A launched command has the terminal to itself. */
	if (!session->launch.pid && terminal_width(stderr))
		show_progress(session);
	if (session->write_error || session_targets_ended(session))
		stop(profile);
}

static void on_signal(void *context)
{
	struct profile *profile = context;

	for (int signal; (signal = signals_read(profile->signal_fd));) {
		if (signal != SIGCHLD) {
			profile->interrupted = true;
			stop(profile);
		} else if (profile->session.targets) {
			targets_refresh(profile->session.targets);
			on_pulse(profile);
		}
	}
}

static int begin(struct profile *profile)
{
	const struct collect_settings *settings = &profile->arguments.settings;
	struct session *session = &profile->session;
	AUTO_FREE char *targets = selection_describe(&settings->selection);
	int err = session_open(session, settings);

	if (err)
		return err;
	if (session_targets_ended(session))
		return log_fail(-ESRCH, "no running process was found for %s; see ps", targets);
	profile->signal_fd = signals_open();
	if (profile->signal_fd < 0)
		return profile->signal_fd;
	err = results_create(&profile->results, session->launch.pid ?: supervisor_pid()) ?:
		      session_start(session, profile->results.fd);
	if (err) {
		results_discard(&profile->results);
		return err;
	}
	if (!settings->command)
		log_info("profiling %s %s %s", targets, settings->duration_ns ? "for" : "until",
			 settings->duration_ns ? format_duration(settings->duration_ns).text :
			 session->targets      ? "it ends, or Ctrl-C" :
						 "Ctrl-C");
	return 0;
}

static int collect(struct profile *profile)
{
	uint64_t duration_ns = profile->arguments.settings.duration_ns;
	struct session *session = &profile->session;

	session->on_pulse = on_pulse;
	session->pulse_context = profile;
	loop_watch(session->loop, profile->signal_fd, on_signal, profile);
	if (duration_ns)
		loop_timer_set(loop_timer_new(session->loop, stop, profile),
			       clock_now_ns() + duration_ns, 0);
	loop_run(session->loop);
	log_progress(NULL);

	int err = session_stop(session);

	if (err)
		log_error("cannot write %s: %s; it holds the run up to then",
			  profile->results.report_path, strerror(-err));
	if (session->launch.pid && !launch_poll(&session->launch))
		log_info("%s (pid %d) is still running", session->launch.path, session->launch.pid);
	return err;
}

static int run_profile(void *context)
{
	struct profile *profile = context;
	int err = begin(profile) ?: collect(profile);
	/* Ctrl-C reaches the command too, but it is the way to end a run, not a failure. */
	int command_status = profile->session.launch.exit_status;

	if (profile->interrupted && command_status == 128 + SIGINT)
		command_status = 0;
	session_close(&profile->session);
	if (!err)
		err = results_publish(&profile->results);
	results_close(&profile->results);
	cleanup_close(&profile->signal_fd);
	return command_status ?: err ? EXIT_FAILED : EXIT_DONE;
}

static int run(int argc, char **argv)
{
	struct profile profile = { .results = RESULTS_INIT, .signal_fd = -1 };
	const struct cli_group groups[] = {
		{ collect_options, &profile.arguments },
		{ results_options, &profile.results },
		{ selection_options, &profile.arguments.settings.selection },
		{ kernel_options },
	};
	struct cli_operands operands;
	int status = EXIT_USAGE;

	if (!cli_parse(&profile_command, groups, ARRAY_SIZE(groups), argv, &operands))
		status = operands.exit_status;
	else if (!collect_arguments_finish(&profile.arguments, &operands, DEFAULT_HZ) &&
		 !results_check(&profile.results))
		status = supervise(run_profile, &profile);
	collect_arguments_free(&profile.arguments);
	return status;
}

const struct cli_command profile_command = {
	.name = "profile",
	.alias = "profiling",
	.summary = "Record where the time goes",
	.usage = "[options] [target] [[--] COMMAND ARG...]",
	.examples = "profile -o report python train.py\n"
		    "profile -p=10 --tree=4120\n"
		    "profile -r=os,memory -p=10m --output=/var/tmp",
	.takes_command = true,
	.run = run,
};
