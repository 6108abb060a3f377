// SPDX-License-Identifier: MIT
/* no_cfi KERNEL: calls x86-64 code without unwind data, in the manner of hand-written kernels. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"

#define KERNEL(name, body)                                                         \
	void name(long rounds);                                                    \
	__asm__(".text\n.p2align 4\n.type " #name ", @function\n" #name ":\n" body \
		"\n.size " #name ", .-" #name)
#define LOOP "1: dec %rdi; jnz 1b;"

KERNEL(bare, LOOP "ret");
KERNEL(framed, "push %rbp; mov %rsp, %rbp; and $-64, %rsp; sub $256, %rsp;" LOOP "leave; ret");
/* As MKL's do: it keeps registers low in its frame, and computes in %rbp. */
KERNEL(clobbers, "sub $128, %rsp; mov %rbx, (%rsp); mov %rbp, 8(%rsp); mov $1, %ebp;" LOOP
		 "mov 8(%rsp), %rbp; add $128, %rsp; ret");
/* The same behind an instruction that hides the prologue, so that only a scan helps. */
KERNEL(opaque, "xor %eax, %eax; sub $128, %rsp; mov %rbp, 8(%rsp); mov $1, %ebp;" LOOP "mov "
	       "8(%rsp), "
	       "%rbp; add "
	       "$128, "
	       "%rsp; ret");
KERNEL(nested, "push %rbx; call clobbers; pop %rbx; ret");

FRAME static void leaves_stale_returns(int depth)
{
	if (depth)
		leaves_stale_returns(depth - 1);
	KEEP_FRAME();
}

/* Its array makes its own CFI depend on %rbp. */
FRAME static void dispatch(void (*kernel)(long), int size)
{
	volatile char variable[size];

	variable[0] = 0;
	BURN_MS(400) {
		leaves_stale_returns(20);
		kernel(1000000);
	}
	variable[0]++;
}

static void (*generate(void))(long)
{
	static const unsigned char code[] = { 0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3 }; /* as "bare" */
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[64];

	memcpy(page, code, sizeof(code));
	mprotect(page, 4096, PROT_READ | PROT_EXEC);
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());

	FILE *map = fopen(path, "w");

	fprintf(map, "%lx 3 what was here before\n", (unsigned long)page + 1);
	fprintf(map, "%lx %zx generated kernel\n", (unsigned long)page, sizeof(code));
	fclose(map);
	puts(path);
	return (void (*)(long))page;
}

int main(int argc, char **argv)
{
	static const char *const names[] = { "bare", "framed", "clobbers", "opaque", "nested" };
	void (*const kernels[])(long) = { bare, framed, clobbers, opaque, nested };

	for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++)
		if (strcmp(argv[1], names[i]) == 0)
			dispatch(kernels[i], argc);
	if (strcmp(argv[1], "jit") == 0)
		dispatch(generate(), argc);
	KEEP_FRAME();
	return 0;
}
