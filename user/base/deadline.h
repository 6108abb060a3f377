// SPDX-License-Identifier: MIT
/* Runs what can block for good (a wedged target, a dead mount, a device) on a spare thread. */
#pragma once

#include "base/util.h"

/*
 * Call @work on a copy of the @size bytes at @job, and wait for it until @deadline_ns on the
 * monotonic clock. In time, the copy is written back and @work's result returned.
 *
 * Otherwise this returns -ETIMEDOUT and the thread is abandoned. It may wake at any later time,
 * so the caller must never again touch or free what the job points to.
 */
int deadline_call(int (*work)(void *job), void *job, size_t size, uint64_t deadline_ns);

/*
 * The same, for a @subject that is asked again and again. While a call is stuck on it, the next
 * get only a moment, and after a few none: it cannot use up the time and threads of the others.
 */
int deadline_call_on(uint64_t subject, int (*work)(void *job), void *job, size_t size,
		     uint64_t deadline_ns);

/*
 * The same, for work that can be slow without being stuck, such as a long read from a cold mount:
 * it is given up before @deadline_ns only when its thread has not run for @quiet_ns.
 */
int deadline_call_while_alive(uint64_t subject, int (*work)(void *job), void *job, size_t size,
			      uint64_t deadline_ns, uint64_t quiet_ns);

#define SUBJECT_PROCESS(pid) (UINT64_C(1) << 62 | (pid))
#define SUBJECT_DEVICE(device) (UINT64_C(2) << 62 | (device))

/* In the child of a fork, which has none of the threads. */
void deadline_forget_threads(void);

/*
 * For one wait of many: a third of what is left, and less for each call that is stuck. So however
 * many ranks are wedged, the others still get their turn.
 */
uint64_t deadline_share(uint64_t final_ns);

/* How many abandoned threads are still stuck. */
unsigned int deadline_stuck_threads(void);
