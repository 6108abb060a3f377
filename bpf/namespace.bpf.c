// SPDX-License-Identifier: MIT
/* Run once by xsys on itself, to learn how the kernel knows its PID namespace. */
#include "common.h"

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
