// SPDX-License-Identifier: MIT
/* System calls that take long, with their stacks. */
#include "stack.h"

#include "waits.h"

const volatile __u64 threshold_ns;

/* After @stop_ns no call begins. */
__u64 start_ns, stop_ns;

DEFINE_MAP(calls, BPF_MAP_TYPE_HASH, MAX_TRACKED_THREADS, __u32, struct syscall_span, 0);

static __always_inline struct syscall_span *find_call(struct task_struct *task, bool *is_new)
{
	__u32 tid = task_tid(task);
	struct syscall_span *call = tid ? bpf_map_lookup_elem(&calls, &tid) : NULL, fresh = {};

	*is_new = !call;
	if (call || !target_pid(task))
		return call;
	if (bpf_map_update_elem(&calls, &tid, &fresh, BPF_ANY))
		count_lost_event();
	return bpf_map_lookup_elem(&calls, &tid);
}

SEC("tp_btf/sys_enter")
int BPF_PROG(on_enter, struct pt_regs *regs, long number)
{
	__u64 cost = cost_begin();
	bool is_new;
	struct syscall_span *call = find_call(current_task(), &is_new);

	if (call && !stop_ns)
		*call = (struct syscall_span){ bpf_ktime_get_ns(), number,
					       syscall_first_argument(regs) };
	cost_end(cost, COST_SAMPLING);
	return 0;
}

SEC("tp_btf/sys_exit")
int BPF_PROG(on_return, struct pt_regs *regs, long result)
{
	struct task_struct *task = current_task();
	__u64 cost = cost_begin();
	bool is_new;
	struct syscall_span *call = find_call(task, &is_new), span = {};

	if (call) {
		span = *call;
		call->start_ns = 0;
		/* It was in this call before we came. */
		if (is_new && KERNEL_READ(task, start_time) < start_ns)
			span = (struct syscall_span){ start_ns, syscall_number(regs),
						      syscall_first_argument(regs) };
	}
	cost_end(cost, COST_SAMPLING);
	if (!span.start_ns || bpf_ktime_get_ns() - span.start_ns < threshold_ns)
		return 0;

	struct scratch *scratch = stack_begin(task, task_pid(task), RING_SYSCALL);

	if (!scratch)
		return 0;
	cost = scratch->record.time_ns;
	span.result = result;
	*(struct syscall_span *)scratch->record.payload = span;
	stack_add_user();
	stack_send(scratch);
	cost_end(cost, 1);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
	__u32 tid = task_tid(task);

	bpf_map_delete_elem(&calls, &tid);
	return 0;
}
