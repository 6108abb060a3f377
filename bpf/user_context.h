// SPDX-License-Identifier: MIT
/* A task's user registers, as the kernel saved them on entry. */
#pragma once

#include "common.h"

#include "capture.h"

/* A stack pointer farther than this below a known top is on some other stack. */
#define MAX_STACK_BYTES (1ULL << 28)

/* Not a kernel thread, nor between two programs in exec, nor past its memory in exit. */
static __always_inline bool has_user_stack(struct task_struct *task)
{
	struct mm_struct *mm = task->mm;

	return !(task->flags & (PF_KTHREAD | PF_IO_WORKER)) && mm && mm->start_code;
}

static __always_inline struct pt_regs *user_registers(struct task_struct *task)
{
	return (struct pt_regs *)bpf_task_pt_regs(task);
}

#ifdef ARCH_X86

static __always_inline void read_registers(struct pt_regs *regs, __u64 *out)
{
	out[0] = regs->ax;
	out[1] = regs->dx;
	out[2] = regs->cx;
	out[3] = regs->bx;
	out[4] = regs->si;
	out[5] = regs->di;
	out[6] = regs->bp;
	out[7] = regs->sp;
	out[8] = regs->r8;
	out[9] = regs->r9;
	out[10] = regs->r10;
	out[11] = regs->r11;
	out[12] = regs->r12;
	out[13] = regs->r13;
	out[14] = regs->r14;
	out[15] = regs->r15;
	out[16] = regs->ip;
}

#define thread_pointer(task) ((task)->thread.fsbase)
/* Negative outside a system call. */
#define syscall_number(regs) ((__s32)(regs)->orig_ax)
#define syscall_first_argument(regs) ((regs)->di)
#define instruction_pointer(regs) ((regs)->ip)
#define NR_FUTEX 202

#else

static __always_inline void read_registers(struct pt_regs *regs, __u64 *out)
{
	bpf_probe_read_kernel(out, NR_REGISTERS * sizeof(*out), regs);
}

#define thread_pointer(task) ((task)->thread.uw.tp_value)
#define syscall_number(regs) ((regs)->syscallno)
#define syscall_first_argument(regs) ((regs)->orig_x0)
#define instruction_pointer(regs) ((regs)->pc)
#define NR_FUTEX 98

#endif

static __always_inline void read_return_probes(struct task_struct *task, struct return_probes *out)
{
	*out = (struct return_probes){};
	if (!bpf_core_field_exists(task->utask) || !task->utask)
		return;

	struct return_instance *instance = BPF_CORE_READ(task, utask, return_instances);

	out->trampoline = BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);
	for (int i = 0; i < MAX_RETURN_PROBES; i++) {
		out->pending[i].entry_sp = BPF_CORE_READ(instance, stack);
		out->pending[i].return_address = BPF_CORE_READ(instance, orig_ret_vaddr);
		instance = BPF_CORE_READ(instance, next);
	}
}

/* The C library puts a thread's own data right above its stack. */
static __always_inline __u64 stack_top(struct task_struct *task, __u64 sp)
{
	__u64 to_main = task->mm->start_stack - sp, to_thread = thread_pointer(task) - sp;
	__u64 size = to_main < to_thread ? to_main : to_thread;

	return size < MAX_STACK_BYTES ? sp + size : 0;
}

static __always_inline void read_user_context(struct task_struct *task, struct user_context *out)
{
	read_registers(user_registers(task), out->cursor.registers);
	out->cursor.known = ALL_REGISTERS;
	out->cursor.pc_is_exact = true;
	out->cursor.guessed = false;
	read_return_probes(task, &out->probes);
	out->thread_pointer = thread_pointer(task);
	out->stack_top = stack_top(task, out->cursor.registers[REGISTER_SP]);
}
