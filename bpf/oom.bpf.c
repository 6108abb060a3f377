// SPDX-License-Identifier: MIT
/* A victim is known by its mark when it exits: mark_victim gives only a host pid before 6.9. */
#include "common.h"
#include "oom.h"

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
	struct signal_struct *signal = task->signal;

	if (!signal->oom_mm || signal->live.counter)
		return 0;

	struct oom_record record = { RING_OOM_KILL, 0, bpf_ktime_get_ns(), signal->maxrss };
	struct mm_struct *mm = signal->oom_mm;
	__u32 pid = task_pid(task);

	if (!pid)
		return 0;
	if (mm->hiwater_rss > record.rss_peak_pages)
		record.rss_peak_pages = mm->hiwater_rss;
	identify(task, pid, &record.victim);
	ring_send(&record, sizeof(record), true);
	return 0;
}
