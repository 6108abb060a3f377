// SPDX-License-Identifier: MIT
/* One program of each type that xsys uses, for 'xsys status' to try on its own process. */
#include "common.h"

bool ran;

static __always_inline int note_run(void)
{
	ran = true;
	return 0;
}

SEC("tp_btf/sched_switch")
int on_tracepoint(void *context)
{
	return note_run();
}

SEC("iter/task")
int on_task(void *context)
{
	return note_run();
}

SEC("perf_event")
int on_sample(void *context)
{
	return note_run();
}

SEC("uprobe")
int on_call(void *context)
{
	return note_run();
}
