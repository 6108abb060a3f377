// SPDX-License-Identifier: MIT
/* Pairs the targets' pids with the host's, by which device drivers know them. */
#include "common.h"
#include "host_pids.h"

SEC("iter/task")
int list(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;

	if (!task || task->pid != task->tgid)
		return 0;

	struct host_pid pair = { task->tgid, target_pid(task) };

	if (pair.pid)
		bpf_seq_write(context->meta->seq, &pair, sizeof(pair));
	return 0;
}
