// SPDX-License-Identifier: MIT
/* Keeps shared_targets current as processes fork and exit. */
#include "common.h"

const volatile bool follow_forks;

__u64 exits; /* tells user space that there is something to sweep */

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct *parent, struct task_struct *child)
{
	__u32 pid = task_pid(child), state = TARGET_LIVE;

	if (!pid || child->pid != child->tgid)
		return 0;

	__u64 start_ns = cost_begin();

	/* The pid may have been a target's a moment ago. */
	if (!follow_forks || !target_pid(parent))
		bpf_map_delete_elem(&shared_targets, &pid);
	else if (bpf_map_update_elem(&shared_targets, &pid, &state, BPF_ANY))
		count_lost_event();
	cost_end(start_ns, COST_SAMPLING);
	return 0;
}

/* Only marks it: other programs still have its last moments to record. */
SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
	__u32 pid = task_pid(task), *state = bpf_map_lookup_elem(&shared_targets, &pid);

	if (state && !task->signal->live.counter) {
		*state = TARGET_EXITED;
		__sync_fetch_and_add(&exits, 1);
	}
	return 0;
}
