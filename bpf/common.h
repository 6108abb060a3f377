// SPDX-License-Identifier: MIT
/* What every program starts from: the scope, the ring, and the account of cost and losses. */
#pragma once

#include "vmlinux.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "shared.h"

#define DEFINE_MAP(name, map_type, entries, key_type, value_type, flags) \
	struct {                                                         \
		__uint(type, map_type);                                  \
		__uint(max_entries, entries);                            \
		__uint(map_flags, flags);                                \
		__type(key, key_type);                                   \
		__type(value, value_type);                               \
	} name SEC(".maps")

/* One run in this many is timed. A prime, so that it does not beat with what is traced. */
#define COST_SAMPLING 61

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile struct scope scope;

/* A map named shared_* is made once and used by every program (user/kernel/programs.c). */
DEFINE_MAP(shared_targets, BPF_MAP_TYPE_HASH, MAX_TARGETS, __u32, __u32, BPF_F_NO_PREALLOC);
DEFINE_MAP(shared_stats, BPF_MAP_TYPE_PERCPU_ARRAY, 1, __u32, struct program_stats, 0);

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} shared_ring SEC(".maps");

/* Without the task helpers the verifier knows no type for the current task: reads take a call. */
#define KERNEL_READ(pointer, field) \
	(scope.registers_offset ? BPF_CORE_READ(pointer, field) : (pointer)->field)

static __always_inline struct task_struct *current_task(void)
{
	return scope.registers_offset ? (void *)bpf_get_current_task() : bpf_get_current_task_btf();
}

static __always_inline void *map_entry(void *array, __u32 index)
{
	return bpf_map_lookup_elem(array, &index);
}

static __always_inline void count_lost_event(void)
{
	struct program_stats *stats = map_entry(&shared_stats, 0);

	if (stats)
		stats->lost_events++;
}

/* For frequent programs: pass the result to cost_end() with COST_SAMPLING. */
static __always_inline __u64 cost_begin(void)
{
	struct program_stats *stats = map_entry(&shared_stats, 0);

	return stats && (__u32)++stats->runs % COST_SAMPLING == 0 ? bpf_ktime_get_ns() : 0;
}

/* Charge the time since @start_ns, unless that is 0, for @runs runs. */
static __always_inline void cost_end(__u64 start_ns, __u32 runs)
{
	struct program_stats *stats = start_ns ? map_entry(&shared_stats, 0) : NULL;

	if (stats)
		stats->cost_ns += (bpf_ktime_get_ns() - start_ns) * runs;
}

/* In sixteenths. */
static __always_inline __u64 ring_fullness(void)
{
	return bpf_ringbuf_query(&shared_ring, BPF_RB_AVAIL_DATA) * 16 /
	       bpf_ringbuf_query(&shared_ring, BPF_RB_RING_SIZE);
}

/* The reader comes by on its own timer, and is woken only for what cannot wait. */
static __always_inline __u64 ring_wakeup(bool urgent)
{
	return urgent || ring_fullness() >= 4 ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

static __always_inline bool ring_send(void *record, __u64 size, bool urgent)
{
	if (!bpf_ringbuf_output(&shared_ring, record, size, ring_wakeup(urgent)))
		return true;
	count_lost_event();
	return false;
}

static __always_inline __u32 pid_number(struct pid *pid, __u32 level, __u64 *namespace)
{
	struct {
		int nr;
		__u64 ns;
	} upid = {};

	bpf_probe_read_kernel(&upid, sizeof(upid), (char *)&pid->numbers[0] + level * sizeof(upid));
	*namespace = upid.ns;
	return upid.nr;
}

/* The thread's id in our PID namespace, or 0 if it is out of view. */
static __always_inline __u32 task_tid(struct task_struct *task)
{
	if (!scope.level)
		return KERNEL_READ(task, pid);

	struct pid *pid = KERNEL_READ(task, thread_pid);
	__u64 namespace;

	if (!pid || KERNEL_READ(pid, level) < scope.level)
		return 0;

	__u32 number = pid_number(pid, scope.level, &namespace);

	return namespace == scope.pid_namespace ? number : 0;
}

static __always_inline __u32 task_pid(struct task_struct *task)
{
	return scope.level ? task_tid(KERNEL_READ(task, group_leader)) :
			     (__u32)KERNEL_READ(task, tgid);
}

/* The task's pid if it is a target, else 0. */
static __always_inline __u32 target_pid(struct task_struct *task)
{
	__u32 pid = task_pid(task);

	if (!pid || pid == scope.self_pid || pid == scope.supervisor_pid)
		return 0;
	return scope.all_processes || bpf_map_lookup_elem(&shared_targets, &pid) ? pid : 0;
}

static __always_inline __u32 task_state(struct task_struct *task)
{
	if (bpf_core_field_exists(task->__state))
		return KERNEL_READ(task, __state);
	return KERNEL_READ((struct task_struct___long_state *)task, state);
}

static __always_inline void identify(struct task_struct *task, __u32 pid,
				     struct task_identity *identity)
{
	struct task_struct *leader = KERNEL_READ(task, group_leader);
	struct pid *leader_pid = KERNEL_READ(leader, thread_pid);
	__u32 level = KERNEL_READ(leader_pid, level);
	__u64 namespace;

	identity->birth = KERNEL_READ(leader, start_time);
	identity->pid = pid;
	identity->tid = task_tid(task);
	identity->parent_pid = task_pid(KERNEL_READ(leader, real_parent));
	identity->ns_pid = level > scope.level ? pid_number(leader_pid, level, &namespace) : 0;
	identity->execs = KERNEL_READ(task, self_exec_id);
	identity->flags = (KERNEL_READ(task, flags) & PF_KTHREAD ? TASK_IS_KERNEL : 0) |
			  (KERNEL_READ(leader, flags) & PF_FORKNOEXEC ? TASK_IS_FORKED : 0) |
			  (KERNEL_READ(task, flags) & PF_EXITING ? TASK_IS_EXITING : 0);
	bpf_probe_read_kernel(identity->process_name, COMM_BYTES, leader->comm);
	bpf_probe_read_kernel(identity->thread_name, COMM_BYTES, task->comm);
}
