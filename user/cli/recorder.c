// SPDX-License-Identifier: MIT
#include "cli/recorder.h"

#include <signal.h>

#include "base/log.h"
#include "base/supervisor.h"
#include "base/units.h"
#include "cli/probe_options.h"
#include "cli/signals.h"

#define PROGRESS_BAR_WIDTH 24
#define MAX_DELAY_NS (NS_PER_S * 86400 * 30)
#define MIN_REPORT_BYTES (64 << 10)

const struct cli_option plan_options[] = {
	{ 'y', "delay", "TIME", "Start to collect only after this long", cli_set_duration,
	  offsetof(struct plan, delay_ns), 0, MAX_DELAY_NS },
	{ 'c', "capture-range", "TRIGGER",
	  "Collect only between the calls of cudaProfilerApi, hggcProfilerApi or hipProfilerApi, "
	  "or within the range nvtx:NAME, hgtx:NAME or mstx:NAME",
	  probe_set_capture_range, offsetof(struct plan, arguments.settings) },
	{ 0, "max-report-size", "SIZE", "Stop before the report grows beyond this, such as 200M",
	  cli_set_size, offsetof(struct plan, max_report_bytes), MIN_REPORT_BYTES },
	{},
};

void plan_free(struct plan *plan)
{
	collect_arguments_free(&plan->arguments);
	results_close(&plan->results);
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
	struct recorder *recorder = context;
	struct session *session = &recorder->session;

	if (recorder->state == RECORDER_RUNNING) {
		/* A launched command has the terminal to itself. */
		if (!session->launch.pid && terminal_width(stderr))
			show_progress(session);
		if (session->write_error || report_is_full(session->report))
			session_request_stop(session);
	}
	recorder->targets_ended = session_targets_ended(session);
	if (recorder->targets_ended)
		loop_stop(session->loop);
}

static void on_signal(void *context)
{
	struct recorder *recorder = context;

	for (int signal; (signal = signals_read(recorder->signal_fd));) {
		if (signal != SIGCHLD) {
			recorder->interrupted = true;
			loop_stop(recorder->session.loop);
		} else if (recorder->session.targets) {
			targets_refresh(recorder->session.targets);
			on_pulse(recorder);
		}
	}
}

static void on_input(void *context)
{
	struct recorder *recorder = context;

	recorder->input_waits = true;
	loop_stop(recorder->session.loop);
}

static void on_timer(void *context)
{
	struct recorder *recorder = context;

	if (recorder->state == RECORDER_ARMED)
		session_request_start(&recorder->session);
	else
		session_request_stop(&recorder->session);
}

int recorder_open(struct recorder *recorder, const struct collect_settings *settings)
{
	*recorder = (struct recorder){ .signal_fd = -1 };

	int err = session_open(&recorder->session, settings);

	if (err)
		return err;
	if (session_targets_ended(&recorder->session))
		return selection_refuse_empty(&settings->selection);
	recorder->signal_fd = signals_open();
	return MIN(recorder->signal_fd, 0);
}

static int create_results(struct recorder *recorder)
{
	struct results *results = &recorder->plan->results;

	if (results->fd >= 0)
		return 0;
	return results_create(results, recorder->session.launch.pid ?: supervisor_pid());
}

static int start(struct recorder *recorder)
{
	struct session *session = &recorder->session;
	const struct collect_settings *settings = session->settings;
	AUTO_FREE char *targets = selection_describe(&settings->selection);

	report_set_limit(session->report, recorder->plan->max_report_bytes);

	int err = create_results(recorder) ?: session_start(session, recorder->plan->results.fd);

	if (err)
		return err;
	recorder->state = RECORDER_RUNNING;
	loop_timer_set(recorder->timer,
		       settings->duration_ns ? clock_now_ns() + settings->duration_ns : 0, 0);
	if (!settings->command)
		log_info("profiling %s %s %s", targets, settings->duration_ns ? "for" : "until",
			 settings->duration_ns ? format_duration(settings->duration_ns).text :
			 session->targets      ? "it ends, or Ctrl-C" :
						 "Ctrl-C");
	return 0;
}

static int arm(struct recorder *recorder)
{
	const struct plan *plan = recorder->plan;
	/* A bad name shows now, not after the wait; but an old report goes only for a new one. */
	int err = plan->results.force && plan->results.pattern ? 0 : create_results(recorder);

	if (err)
		return err;
	if (plan->delay_ns) {
		log_info("collection starts in %s", format_duration(plan->delay_ns).text);
		loop_timer_set(recorder->timer, clock_now_ns() + plan->delay_ns, 0);
	} else {
		log_info("collection starts when the --capture-range begins");
	}
	return session_stand_by(&recorder->session);
}

int recorder_begin(struct recorder *recorder, struct plan *plan)
{
	recorder->plan = plan;
	recorder->error = 0;
	recorder->state = RECORDER_ARMED;
	recorder->session.start_requested = recorder->session.stop_requested = false;
	recorder->timer = loop_timer_new(recorder->session.loop, on_timer, recorder);

	bool has_trigger = plan->arguments.settings.capture.types;
	int err;

	if (plan->delay_ns && has_trigger)
		err = log_fail(-EINVAL, "give --delay or --capture-range, not both");
	else
		err = plan->delay_ns || has_trigger ? arm(recorder) : start(recorder);
	if (err)
		recorder_cancel(recorder);
	return err;
}

bool recorder_wait(struct recorder *recorder, int input_fd)
{
	struct session *session = &recorder->session;
	bool is_due = false;

	session->on_pulse = on_pulse;
	session->pulse_context = recorder;
	loop_watch(session->loop, recorder->signal_fd, on_signal, recorder);
	if (input_fd >= 0)
		loop_watch(session->loop, input_fd, on_input, recorder);
	for (recorder->input_waits = false; !recorder_is_over(recorder); loop_run(session->loop)) {
		if (recorder->state == RECORDER_ARMED && session->start_requested)
			recorder->error = start(recorder);
		is_due = recorder->state == RECORDER_RUNNING ?
				 session->stop_requested :
				 recorder->state == RECORDER_ARMED && recorder->error;
		if (is_due || recorder->input_waits)
			break;
	}
	log_progress(NULL);
	loop_unwatch(session->loop, recorder->signal_fd);
	if (input_fd >= 0)
		loop_unwatch(session->loop, input_fd);
	return !is_due && !recorder_is_over(recorder);
}

static int halt(struct recorder *recorder)
{
	bool was_running = recorder->state == RECORDER_RUNNING;

	recorder->state = RECORDER_IDLE;
	loop_timer_set(recorder->timer, 0, 0);
	return was_running ? session_stop(&recorder->session) : 0;
}

void recorder_cancel(struct recorder *recorder)
{
	halt(recorder);
	results_discard(&recorder->plan->results);
}

static int explain_no_start(const struct recorder *recorder)
{
	const char *what = recorder->targets_ended ? "the target ended" : "stopped";
	uint64_t delay_ns = recorder->plan->delay_ns;

	if (delay_ns)
		return log_fail(-ECANCELED, "%s within the --delay of %s, so there is no report",
				what, format_duration(delay_ns).text);
	return log_fail(-ECANCELED, "%s before the --capture-range began, so there is no report",
			what);
}

int recorder_end(struct recorder *recorder)
{
	const struct plan *plan = recorder->plan;

	/* A capture range can be over, and its target gone, before we hear of it. */
	if (recorder->state == RECORDER_ARMED && !recorder->error && !plan->delay_ns) {
		ring_drain(recorder->session.ring);
		if (recorder->session.start_requested)
			recorder->error = start(recorder);
	}
	if (recorder->state == RECORDER_ARMED) {
		recorder_cancel(recorder);
		return recorder->error ?: explain_no_start(recorder);
	}
	if (report_is_full(recorder->session.report))
		session_warn(&recorder->session, "--max-report-size",
			     "stopped early to keep the report within %s",
			     format_size(plan->max_report_bytes).text);

	int err = halt(recorder);

	if (err)
		log_error("cannot write %s: %s; it holds the run up to then",
			  plan->results.report_path, strerror(-err));
	return err;
}

int recorder_close(struct recorder *recorder)
{
	int status = signals_command_status(&recorder->session.launch, recorder->interrupted);

	session_close(&recorder->session);
	cleanup_close(&recorder->signal_fd);
	return status;
}
