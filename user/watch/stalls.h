// SPDX-License-Identifier: MIT
/* Finds the threads that have got nowhere for a timeout. docs/watch.md has the rules. */
#pragma once

#include "collect/session.h"

#define MAX_CALL_BYTES 64

enum stall_kind {
	STALL_CALL, /* in one synchronisation or collective call */
	STALL_UNINTERRUPTIBLE,
	STALL_MUTEX, /* a hang only if a dump shows it to be part of a cycle */
};

struct stall {
	struct task_identity identity;
	enum stall_kind kind;
	char call[MAX_CALL_BYTES];
	uint64_t since_ns;
};

/* The result of a look, which lasts until the next. */
struct survey {
	VEC(struct stall) stalls;
	pid_list pids; /* of all targets; session->processes knows them */
};

struct stalls;

/* Before the session starts. @on_survey follows each look. Logs its failure. */
int stalls_open(struct session *session, uint64_t timeout_ns, loop_callback *on_survey,
		void *context, struct stalls **out);
void stalls_close(struct stalls *stalls);
const struct survey *stalls_survey(const struct stalls *stalls);
/* @tid's wait for a mutex is no cycle: leave it out until it has run again. */
void stalls_excuse(struct stalls *stalls, uint32_t tid);
