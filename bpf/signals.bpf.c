// SPDX-License-Identifier: MIT
/*
 * Sending tells the signal and its sender; delivery does not, since an unhandled one arrives as
 * SIGKILL, and one that sigwait takes never arrives. But delivery is the last chance for a stack.
 */
#include "stack.h"

#include "signals.h"

#define SIGKILL 9
#define FAULT_SIGNALS (1 << 4 | 1 << 5 | 1 << 7 | 1 << 8 | 1 << 11) /* ILL TRAP BUS FPE SEGV */
#define SI_USER 0
#define SI_KERNEL 0x80
#define SI_QUEUE (-1)
#define SI_TKILL (-6)
#define SEND_SIG_PRIV 1
/* A death within this time of a signal is taken as its effect. */
#define AFTERMATH_NS 10000000000ULL

const volatile __u64 wanted; /* bit 0 is signal 1 */

/* When each process last got one. */
DEFINE_MAP(signalled, BPF_MAP_TYPE_LRU_HASH, 4096, __u32, __u64, 0);

static __always_inline bool is_wanted(int signal)
{
	return wanted >> ((signal - 1) & 63) & 1;
}

SEC("tp_btf/signal_generate")
int BPF_PROG(on_send, int signal, void *info, struct task_struct *task)
{
	__u32 pid = is_wanted(signal) ? target_pid(task) : 0;

	if (!pid)
		return 0;

	struct signal_record record = {};
	/* The start of siginfo_t, which is user API. */
	struct {
		int signal, error, code;
		__u64 address;
	} head;

	if (bpf_probe_read_kernel(&head, sizeof(head), info))
		head.code = (__u64)info == SEND_SIG_PRIV ? SI_KERNEL : SI_USER;
	record.type = RING_SIGNAL;
	record.signal = signal;
	record.time_ns = bpf_ktime_get_ns();
	record.code = head.code;
	record.address = head.address;
	record.is_fault = signal < 32 && (FAULT_SIGNALS >> signal & 1) && head.code > 0 &&
			  head.code != SI_KERNEL;
	if (head.code == SI_USER || head.code == SI_QUEUE || head.code == SI_TKILL) {
		record.is_from_process = true;
		record.sender_pid = task_pid(current_task());
		if (record.sender_pid)
			bpf_get_current_comm(record.sender_name, COMM_BYTES);
	}
	identify(task, pid, &record.receiver);
	bpf_map_update_elem(&signalled, &pid, &record.time_ns, BPF_ANY);
	ring_send(&record, sizeof(record), true);
	return 0;
}

SEC("tp_btf/signal_deliver")
int BPF_PROG(on_deliver, int signal, void *info, void *action)
{
	struct task_struct *task = current_task();
	__u32 pid = is_wanted(signal) || signal == SIGKILL ? target_pid(task) : 0;

	if (!pid)
		return 0;

	__u64 *sent_ns = bpf_map_lookup_elem(&signalled, &pid), handler = 0;

	if (!is_wanted(signal) && (!sent_ns || bpf_ktime_get_ns() - *sent_ns > AFTERMATH_NS))
		return 0;

	struct scratch *scratch = stack_begin(task, pid, RING_SIGNAL_STACK);

	if (!scratch)
		return 0;

	__u64 start_ns = scratch->record.time_ns;

	/* It comes first in struct k_sigaction, and SIG_DFL is 0. */
	bpf_probe_read_kernel(&handler, sizeof(handler), action);
	*(struct signal_delivery *)scratch->record.payload =
		(struct signal_delivery){ signal, handler != 0 };
	stack_add_user();
	stack_send(scratch);
	cost_end(start_ns, 1);
	return 0;
}
