// SPDX-License-Identifier: MIT
/* Run once by xsys on itself, to learn what belongs in its scope. */
#include "user_context.h"

#define BPF_PROG_TEST_RUN 10
#define MIN_KERNEL_STACK_BYTES (16 << 10)
#define MAX_KERNEL_STACK_BYTES (128 << 10)
/* With CONFIG_X86_FRED. */
#define STACK_PADDING_BYTES 16

struct scope found;

SEC("raw_tp")
int find_namespace(void *context)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();
	struct pid *pid = BPF_CORE_READ(task, thread_pid);

	found.level = BPF_CORE_READ(pid, level);
	pid_number(pid, found.level, &found.pid_namespace);
	return 0;
}

static __always_inline void try_registers_at(void *stack, __u32 offset)
{
	struct pt_regs *regs = stack + offset;

	if (!found.registers_offset && syscall_number(regs) == NR_BPF &&
	    syscall_first_argument(regs) == BPF_PROG_TEST_RUN)
		found.registers_offset = offset;
}

/* They end the kernel stack, whose size no type tells; but they hold the call that runs us. */
SEC("raw_tp")
int find_registers(void *context)
{
	void *stack = BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), stack);

	if (!scope.registers_offset)
		return 0;
	for (__u32 size = MIN_KERNEL_STACK_BYTES; size <= MAX_KERNEL_STACK_BYTES; size *= 2) {
		__u32 offset = size - bpf_core_type_size(struct pt_regs);

		try_registers_at(stack, offset);
		try_registers_at(stack, offset - STACK_PADDING_BYTES);
	}
	return 0;
}
