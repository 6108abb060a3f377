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
 * The same, for a @subject that is asked again and again. Once a few calls are stuck on it, more
 * time out at once, so that it cannot use up the threads that the others need.
 */
int deadline_call_on(uint64_t subject, int (*work)(void *job), void *job, size_t size,
		     uint64_t deadline_ns);

#define SUBJECT_PROCESS(pid) (UINT64_C(1) << 62 | (pid))
#define SUBJECT_DEVICE(device) (UINT64_C(2) << 62 | (device))

/* In the child of a fork, which has none of the threads. */
void deadline_forget_threads(void);

/* For one wait of many: a part of what is left, so that the others still get their turn. */
uint64_t deadline_share(uint64_t final_ns);

/* How many abandoned threads are still stuck. */
unsigned int deadline_stuck_threads(void);
