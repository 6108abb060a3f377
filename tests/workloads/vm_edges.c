// SPDX-License-Identifier: MIT
/* vm_edges: spins where unwinding differs most between machines, each under a name of its own. */
#include <signal.h>
#include <time.h>

#define PHASE_MS 700
#define NOINLINE __attribute__((noinline))

/* Neither has CFI. The first is a leaf with a frame; the second calls its argument. */
void bare_leaf(long rounds), bare_caller(void (*callee)(void));

#define FUNCTION(name, code)                                                                    \
	__asm__(".pushsection .text\n.balign 16\n.type " #name ", %function\n" #name ":\n" code \
		"\n.size " #name ", . - " #name "\n.popsection")

#ifdef __aarch64__
FUNCTION(bare_leaf, "sub sp, sp, #64\n1: subs x0, x0, #1\nb.ne 1b\nadd sp, sp, #64\nret");
FUNCTION(bare_caller, "stp x29, x30, [sp, #-96]!\nmov x29, sp\nblr x0\nldp x29, x30, [sp], "
		      "#96\nret");
#else
FUNCTION(bare_leaf, "sub $64, %rsp\n1: dec %rdi\njnz 1b\nadd $64, %rsp\nret");
FUNCTION(bare_caller, "sub $88, %rsp\ncall *%rdi\nadd $88, %rsp\nret");
#endif

static volatile long sink;

static NOINLINE void count(void)
{
	for (int i = 0; i < 1000000; i++)
		sink++;
}

static NOINLINE void handler(int signal)
{
	count();
	sink++;
}

static NOINLINE void in_signal(void)
{
	sink += raise(SIGUSR1);
}

static NOINLINE void in_vdso(void)
{
	struct timespec now;

	for (int i = 0; i < 10000; i++)
		clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

static NOINLINE void in_leaf(void)
{
	bare_leaf(1000000);
	sink++;
}

static NOINLINE void in_caller(void)
{
	bare_caller(count);
	sink++;
}

static NOINLINE void repeat(void (*phase)(void))
{
	for (clock_t end = clock() + PHASE_MS * CLOCKS_PER_SEC / 1000; clock() < end;)
		phase();
}

int main(void)
{
	signal(SIGUSR1, handler);
	repeat(in_signal);
	repeat(in_vdso);
	repeat(in_leaf);
	repeat(in_caller);
	return 0;
}
