// SPDX-License-Identifier: MIT
/* Has the kernel name one of its addresses, which spares us parsing all of /proc/kallsyms. */
#include "vmlinux.h"

#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

__u64 address;
char name[256];

SEC("raw_tp")
int name_address(void *context)
{
	static const char format[] = "%ps";
	__u64 argument = address;

	bpf_snprintf(name, sizeof(name), format, &argument, sizeof(argument));
	return 0;
}
