// SPDX-License-Identifier: MIT
/* The table "tcp": what each target sent, received and had to send again. */
#include "tcp.h"

#include <sys/syscall.h>

#include "base/map.h"
#include "collect/host/host.h"
#include "tcp.skel.h"

#define SOURCE "TCP per process"

static const struct metric metrics[NR_TCP_TOTALS] = {
	[TCP_SENT] = { "tcp", "tx_bytes" },
	[TCP_RECEIVED] = { "tcp", "rx_bytes" },
	[TCP_RETRANSMITS] = { "tcp", "retransmits" },
};

struct tcp {
	struct tcp_bpf *bpf;
	struct map recorded; /* arrays of totals, by the key of the BPF map */
	uint64_t read_ns;
};

/* Returns whether the process is gone, and all that it did is recorded. */
static bool record_process(struct tcp *tcp, struct session *session, uint64_t key,
			   const struct tcp_usage *usage, uint64_t interval_ns)
{
	__u64 *recorded = map_get_pointer(&tcp->recorded, key);

	if (!recorded) {
		recorded = xcalloc(1, sizeof(usage->totals));
		map_set_pointer(&tcp->recorded, key, recorded);
	}
	if (!memcmp(recorded, usage->totals, sizeof(usage->totals))) {
		const struct process *known =
			processes_find(session->processes, usage->identity.pid);

		return !known || known->birth != usage->identity.birth;
	}

	const struct process *process = processes_get(session->processes, &usage->identity);

	for (int i = 0; i < NR_TCP_TOTALS; i++) {
		counters_add(session->counters, (struct counter_key){ &metrics[i], NULL, process },
			     usage->totals[i] - recorded[i], interval_ns);
		recorded[i] = usage->totals[i];
	}
	return false;
}

static void tcp_tick(void *state, struct session *session)
{
	struct tcp *tcp = state;
	uint64_t previous_ns = tcp->read_ns ?: session->start_ns, key;
	int fd = bpf_map__fd(tcp->bpf->maps.usages);
	VEC(uint64_t) gone = {};
	struct tcp_usage usage;

	if (!session_is_due(session, &tcp->read_ns, OFTEN_NS))
		return;
	for (void *after = NULL; !bpf_map_get_next_key(fd, after, &key); after = &key)
		if (!bpf_map_lookup_elem(fd, &key, &usage) &&
		    record_process(tcp, session, key, &usage, tcp->read_ns - previous_ns))
			vec_push(&gone, key);
	vec_foreach(old, &gone) {
		bpf_map_delete_elem(fd, old);
		free(map_get_pointer(&tcp->recorded, *old));
		map_remove(&tcp->recorded, *old);
	}
	vec_free(&gone);
}

/* Before 6.3's "sock: add tracepoint for send recv length", system calls are watched instead. */
static void choose_programs(struct tcp_bpf *bpf)
{
	bool has_lengths = kernel_has_sock_length();
	__u8 *calls = bpf->rodata->calls;

	bpf_program__set_autoload(bpf->progs.on_send, has_lengths);
	bpf_program__set_autoload(bpf->progs.on_receive, has_lengths);
	bpf_program__set_autoload(bpf->progs.on_syscall_exit, !has_lengths);
	calls[SYS_write] = calls[SYS_writev] = calls[SYS_sendfile] = TCP_CALL_SEND;
	calls[SYS_sendto] = calls[SYS_sendmsg] = TCP_CALL_SEND;
	calls[SYS_read] = calls[SYS_readv] = TCP_CALL_READ;
	calls[SYS_recvfrom] = TCP_CALL_RECVFROM;
	calls[SYS_recvmsg] = TCP_CALL_RECVMSG;
}

static uint32_t tcp_open(void *state, struct session *session)
{
	struct tcp *tcp = state;

	tcp->bpf = PROGRAMS_OPEN(&session->programs, tcp);
	if (!tcp->bpf)
		return session_cannot_load(session, SOURCE, -errno);
	choose_programs(tcp->bpf);

	int err = programs_load(&session->programs, tcp->bpf->skeleton);

	return err ? session_cannot_load(session, SOURCE, err) : TYPE_BIT(COLLECT_LINK);
}

static int tcp_start(void *state, struct session *session)
{
	return tcp_bpf__attach(((struct tcp *)state)->bpf);
}

static void tcp_close(void *state)
{
	struct tcp *tcp = state;

	tcp_bpf__destroy(tcp->bpf);
	map_free_all(&tcp->recorded);
}

const struct collector host_tcp_collector = {
	.name = SOURCE,
	.types = TYPE_BIT(COLLECT_LINK),
	.state_size = sizeof(struct tcp),
	.open = tcp_open,
	.start = tcp_start,
	.tick = tcp_tick,
	.close = tcp_close,
};
