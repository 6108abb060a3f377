// SPDX-License-Identifier: MIT
/* Stack samples, from a clock on every CPU or on single threads. */
#include "stack.h"

/* For a dump: take one sample of each thread in @wanted, and no other. */
const volatile bool only_wanted;

DEFINE_MAP(wanted, BPF_MAP_TYPE_HASH, 4096, __u32, __u8, BPF_F_NO_PREALLOC);

SEC("perf_event")
int on_clock(void *context)
{
	struct task_struct *task = current_task();
	__u32 pid = target_pid(task), tid = only_wanted ? task_tid(task) : 0;
	bool perf_copies = user_reads_could_deadlock(context);

	if (!pid || (only_wanted && (perf_copies || !bpf_map_lookup_elem(&wanted, &tid))))
		return 0;

	struct scratch *scratch = stack_begin(task, pid, RING_SAMPLE);

	if (!scratch)
		return 0;

	__u64 start_ns = scratch->record.time_ns;

	stack_add_kernel(scratch, context);
	if (perf_copies)
		scratch->record.native_end = stack_read_context() ? WALK_GOES_ON : WALK_ROOT;
	else
		stack_add_user();

	bool was_copied = scratch->record.native_end != WALK_OVERLOADED;

	if (stack_send(scratch) && only_wanted && was_copied)
		bpf_map_delete_elem(&wanted, &tid);
	cost_end(start_ns, 1);
	/* 1 has perf write a sample of its own, with a copy of the stack. */
	return perf_copies;
}
