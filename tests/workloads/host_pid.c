// SPDX-License-Identifier: MIT
/* Prints the pid by which the host, and so a driver, knows this process; then waits for stdin. */
#include <linux/bpf.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void)
{
	struct bpf_insn program[] = {
		{ .code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_get_current_pid_tgid },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	static union bpf_attr load, run;

	load.prog_type = BPF_PROG_TYPE_RAW_TRACEPOINT;
	load.insn_cnt = 2;
	load.insns = (uintptr_t)program;
	load.license = (uintptr_t) "GPL";
	run.test.prog_fd = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load));
	if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof(run)))
		return 1;
	printf("%u\n", run.test.retval);
	fflush(stdout);
	getchar();
	return 0;
}
