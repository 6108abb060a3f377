// SPDX-License-Identifier: MIT
/* Takes a session from its options to a finished report: when it starts, and when it stops. */
#pragma once

#include "cli/collect_options.h"
#include "cli/results.h"
#include "collect/session.h"

#define RECORDER_DEFAULT_HZ 99

/* One collection, as the user asked for it. */
struct plan {
	struct collect_arguments arguments;
	struct results results;
	uint64_t delay_ns, max_report_bytes;
};

#define PLAN_INIT                                                        \
	{                                                                \
		.arguments.allows_msprof = true, .results = RESULTS_INIT \
	}

/* For a group whose base is a struct plan. */
extern const struct cli_option plan_options[];

void plan_free(struct plan *plan);

enum recorder_state {
	RECORDER_IDLE,
	RECORDER_ARMED, /* it starts at session_request_start() */
	RECORDER_RUNNING,
};

struct recorder {
	struct session session;
	struct plan *plan; /* unless it is idle */
	enum recorder_state state;
	int signal_fd;
	struct loop_timer *timer; /* of the delay, then of the duration */
	int error; /* of a start that came late and failed */
	bool interrupted, targets_ended, input_waits;
};

/* Each logs its own failure. Follow it with recorder_close() in any case. */
int recorder_open(struct recorder *recorder, const struct collect_settings *settings);
/* Start to collect, now or after the plan's delay. @plan is borrowed until recorder_end(). */
int recorder_begin(struct recorder *recorder, struct plan *plan);
/*
 * Run until the collection is due to end, recorder_is_over(), or @input_fd (or -1) is readable.
 * Returns true in the last case.
 */
bool recorder_wait(struct recorder *recorder, int input_fd);
/* Finish the report. If this returns 0, results_publish() may follow. */
int recorder_end(struct recorder *recorder);
/* Stop, and remove what was written. */
void recorder_cancel(struct recorder *recorder);
/* Returns the exit status that a launched command gives to xsys. */
int recorder_close(struct recorder *recorder);

static inline bool recorder_is_over(const struct recorder *recorder)
{
	return recorder->interrupted || recorder->targets_ended;
}
