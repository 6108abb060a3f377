// SPDX-License-Identifier: MIT
/* Time off the CPU, long system calls, and the scheduler's spans. */
#pragma once

#include "capture.h"

#define MAX_TRACKED_THREADS 32768
#define MAX_WAKER_FRAMES 24

/* The same numbers as enum wait_kind in the report. */
enum off_kind { OFF_SLEEP, OFF_UNINTERRUPTIBLE, OFF_GIL, OFF_PREEMPTED };

/* Blocked time in waits that were too short for a record of their own. */
struct short_waits {
	__u64 blocked_ns, gil_ns;
};

/* The payload of RING_WAIT. With a start of 0 it only brings the short waits. */
struct finished_wait {
	__u64 start_ns, blocked_ns, runnable_ns;
	__u32 kind;
	struct short_waits short_waits;
};

/* By tid. */
struct waiter {
	__u64 off_ns; /* 0 while it runs */
	__u64 woken_ns;
	__u32 kind;
	struct finished_wait finished; /* until its stack can be taken */
};

/* RING_WAKE: who ended a long wait. Its RING_WAIT follows. */
struct wake_record {
	__u32 type, tid;
	__u64 time_ns;
	__u32 waker_pid, waker_tid; /* 0 out of view */
	char waker_name[COMM_BYTES];
	__u64 nr_kernel, kernel[MAX_WAKER_FRAMES];
};

/* By tid, and the payload of RING_SYSCALL. */
struct syscall_span {
	__u64 start_ns; /* 0 outside a call */
	__s64 number, first_argument, result;
};

enum sched_state { SCHED_RUNNING, SCHED_RUNNABLE, SCHED_BLOCKED };

/* By tid. */
struct sched_span {
	__u64 start_ns;
	__u32 state, cpu;
};

/* RING_SCHED */
struct sched_record {
	__u32 type;
	__u64 end_ns;
	struct sched_span span;
	struct task_identity identity;
};
