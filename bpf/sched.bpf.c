// SPDX-License-Identifier: MIT
/* Each thread's spans of running, waiting for a CPU, and being blocked. */
#include "common.h"

#include "waits.h"

__u64 start_ns;

DEFINE_MAP(spans, BPF_MAP_TYPE_HASH, MAX_TRACKED_THREADS, __u32, struct sched_span, 0);

/* @from is what the thread was doing, in case that began before we came. */
static __always_inline void change(struct task_struct *task, enum sched_state from,
				   enum sched_state to)
{
	__u32 pid = target_pid(task), tid = pid ? task_tid(task) : 0;

	if (!tid)
		return;

	struct sched_span *span = bpf_map_lookup_elem(&spans, &tid);
	struct sched_span next = { bpf_ktime_get_ns(), to, bpf_get_smp_processor_id() };
	struct sched_record record = { RING_SCHED, next.start_ns };

	if (!span && task->flags & PF_EXITING)
		return;
	/* A wake-up can come before the thread has left its CPU. */
	if (from == SCHED_BLOCKED &&
	    (span ? span->state != SCHED_BLOCKED : BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu)))
		return;
	record.span = span ? *span :
			     (struct sched_span){ start_ns > task->start_time ? start_ns :
										task->start_time,
						  from, next.cpu };
	/* It waited for the CPU that it gets. */
	if (to == SCHED_RUNNING)
		record.span.cpu = next.cpu;
	identify(task, pid, &record.identity);
	ring_send(&record, sizeof(record), false);
	if (span)
		*span = next;
	else if (bpf_map_update_elem(&spans, &tid, &next, BPF_ANY))
		count_lost_event();
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempted, struct task_struct *previous, struct task_struct *next)
{
	__u64 cost = cost_begin();

	change(previous, SCHED_RUNNING,
	       preempted || !task_state(previous) ? SCHED_RUNNABLE : SCHED_BLOCKED);
	change(next, SCHED_RUNNABLE, SCHED_RUNNING);
	cost_end(cost, COST_SAMPLING);
	return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(on_wakeup, struct task_struct *task)
{
	__u64 cost = cost_begin();

	change(task, SCHED_BLOCKED, SCHED_RUNNABLE);
	cost_end(cost, COST_SAMPLING);
	return 0;
}

/* Its last switch comes when it no longer has an id. */
SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
	__u32 tid = task_tid(task);

	change(task, SCHED_RUNNING, SCHED_BLOCKED);
	bpf_map_delete_elem(&spans, &tid);
	return 0;
}
