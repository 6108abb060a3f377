// SPDX-License-Identifier: MIT
/* Bytes are charged to whoever moves them, and retransmits to the socket's last sender. */
#include "common.h"

#include "call_registers.h"
#include "tcp.h"

#define MAX_PROCESSES 16384
#define MAX_SOCKETS 32768

struct sender {
	__u64 process;
	__u64 retransmits; /* the socket's own count, as far as it has been charged */
};

const volatile __u8 calls[NR_TCP_CALLS];

DEFINE_MAP(usages, BPF_MAP_TYPE_HASH, MAX_PROCESSES, __u64, struct tcp_usage, BPF_F_NO_PREALLOC);
DEFINE_MAP(senders, BPF_MAP_TYPE_LRU_HASH, MAX_SOCKETS, __u64, struct sender, 0);

static __always_inline __u32 socket_retransmits(struct sock *sk)
{
	return BPF_CORE_READ((struct tcp_sock *)sk, total_retrans);
}

static __always_inline bool is_tcp(struct sock *sk)
{
	return BPF_CORE_READ(sk, sk_type) == SOCK_STREAM &&
	       BPF_CORE_READ(sk, sk_protocol) == IPPROTO_TCP;
}

static __always_inline void note_sender(struct sock *sk, __u64 process)
{
	struct sender *sender = bpf_map_lookup_elem(&senders, &sk);

	if (sender)
		sender->process = process;
	else
		bpf_map_update_elem(&senders, &sk,
				    &(struct sender){ process, socket_retransmits(sk) },
				    BPF_NOEXIST);
}

static __always_inline void charge(struct task_struct *task, __u32 pid, struct sock *sk,
				   enum tcp_total total, __u64 bytes)
{
	struct task_struct *leader = KERNEL_READ(task, group_leader);
	__u64 process = KERNEL_READ(leader, start_time) ^ (__u64)pid << 40;
	struct tcp_usage *usage = bpf_map_lookup_elem(&usages, &process);

	if (!usage) {
		struct tcp_usage empty = {};

		identify(task, pid, &empty.identity);
		bpf_map_update_elem(&usages, &process, &empty, BPF_NOEXIST);
		usage = bpf_map_lookup_elem(&usages, &process);
	}
	if (!usage) {
		count_lost_event();
		return;
	}
	if (usage->identity.execs != (__u32)KERNEL_READ(task, self_exec_id))
		identify(task, pid, &usage->identity);
	/* The compiler turns adding a constant 0 into an atomic OR, which came with Linux 5.12. */
	if (bytes)
		__sync_fetch_and_add(&usage->totals[total], bytes);
	if (total == TCP_SENT)
		note_sender(sk, process);
}

static __always_inline void charge_current(struct sock *sk, enum tcp_total total, __u64 bytes)
{
	struct task_struct *task = current_task();
	__u64 start_ns = cost_begin();
	__u32 pid = target_pid(task);

	if (pid && is_tcp(sk))
		charge(task, pid, sk, total, bytes);
	cost_end(start_ns, COST_SAMPLING);
}

SEC("tp_btf/sock_send_length")
int BPF_PROG(on_send, struct sock *sk, int bytes)
{
	if (bytes > 0)
		charge_current(sk, TCP_SENT, bytes);
	return 0;
}

SEC("tp_btf/sock_recv_length")
int BPF_PROG(on_receive, struct sock *sk, int bytes, int flags)
{
	if (bytes > 0 && !(flags & (MSG_PEEK | MSG_ERRQUEUE)))
		charge_current(sk, TCP_RECEIVED, bytes);
	return 0;
}

static __always_inline struct sock *socket_of(struct task_struct *task, __u32 fd)
{
	struct files_struct *files = KERNEL_READ(task, files);
	struct fdtable *table = KERNEL_READ(files, fdt);
	struct file *file = NULL;

	if (fd >= KERNEL_READ(table, max_fds))
		return NULL;
	bpf_probe_read_kernel(&file, sizeof(void *), BPF_CORE_READ(table, fd) + fd);
	if ((BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) != S_IFSOCK)
		return NULL;

	struct socket *socket = BPF_CORE_READ(file, private_data);

	return BPF_CORE_READ(socket, sk);
}

SEC("tp_btf/sys_exit")
int BPF_PROG(on_syscall_exit, struct pt_regs *regs, long bytes)
{
	__u64 number = SYSCALL_NUMBER(regs);

	if (bytes <= 0 || number >= NR_TCP_CALLS)
		return 0;

	enum tcp_call call = calls[number];
	__u64 flags = call == TCP_CALL_RECVFROM ? SYSCALL_ARGUMENT_4(regs) :
		      call == TCP_CALL_RECVMSG	? SYSCALL_ARGUMENT_3(regs) :
						  0;

	if (!call || flags & (MSG_PEEK | MSG_ERRQUEUE))
		return 0;

	struct task_struct *task = current_task();
	__u64 start_ns = cost_begin();
	__u32 pid = target_pid(task);
	struct sock *sk = pid ? socket_of(task, SYSCALL_ARGUMENT_1(regs)) : NULL;

	if (sk && is_tcp(sk))
		charge(task, pid, sk, call == TCP_CALL_SEND ? TCP_SENT : TCP_RECEIVED, bytes);
	cost_end(start_ns, COST_SAMPLING);
	return 0;
}

/* So that a SYN that is sent again has an owner. */
SEC("tp_btf/inet_sock_set_state")
int BPF_PROG(on_state, struct sock *sk, int old_state, int state)
{
	if (state == TCP_SYN_SENT)
		charge_current(sk, TCP_SENT, 0);
	return 0;
}

SEC("tp_btf/tcp_retransmit_skb")
int BPF_PROG(on_retransmit, struct sock *sk)
{
	__u64 address = (__u64)sk;
	struct sender *sender = bpf_map_lookup_elem(&senders, &address);
	struct tcp_usage *usage = sender ? bpf_map_lookup_elem(&usages, &sender->process) : NULL;
	__u32 retransmits = socket_retransmits(sk);

	if (!usage)
		return 0;
	if (retransmits > sender->retransmits)
		__sync_fetch_and_add(&usage->totals[TCP_RETRANSMITS],
				     retransmits - sender->retransmits);
	sender->retransmits = retransmits;
	return 0;
}

SEC("tp_btf/tcp_destroy_sock")
int BPF_PROG(on_destroy, struct sock *sk)
{
	__u64 address = (__u64)sk;

	bpf_map_delete_elem(&senders, &address);
	return 0;
}
