// SPDX-License-Identifier: MIT
/* chains MODE [LIBRARY...]: burns CPU at the end of a known call chain that is hard to unwind. */
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#ifndef STATIC
#include <dlfcn.h>
#endif

#include "burn.h"

#define MS 400

FRAME static void leaf(void)
{
	burn(MS);
}

FRAME static void *in_thread(void *unused)
{
	leaf();
	KEEP_FRAME();
	return unused;
}

FRAME static void handler(int number)
{
	leaf();
	KEEP_FRAME();
}

FRAME static void interrupted(int flags)
{
	static char other_stack[1 << 17];

	sigaltstack(&(stack_t){ .ss_sp = other_stack, .ss_size = sizeof(other_stack) }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler, .sa_flags = flags }, NULL);
	raise(SIGUSR1);
	KEEP_FRAME();
}

FRAME static void reads_clock(void)
{
	struct timespec now;

	BURN_MS(MS)
		for (int i = 0; i < 10000; i++)
			clock_gettime(CLOCK_MONOTONIC, &now);
}

/* GCC then finds the caller's frame through memory. */
FRAME static void realigned(int size)
{
	volatile char aligned[64] __attribute__((aligned(64))) = {}, variable[size];

	variable[0] = aligned[0];
	leaf();
	aligned[1] = variable[0];
}

FRAME static void roomy(int depth)
{
	volatile char locals[20000] = {};

	if (depth)
		roomy(depth - 1);
	else
		leaf();
	locals[0]++;
}

FRAME static void calls_kernel(void)
{
	BURN_MS(MS)
		for (int i = 0; i < 1000; i++)
			getppid();
}

/* Each is unloaded before the next, so they come to lie at one address. */
FRAME static void loads(char **libraries, bool deletes)
{
#ifndef STATIC
	for (; *libraries; libraries++) {
		void *library = dlopen(*libraries, RTLD_NOW);

		if (deletes)
			unlink(*libraries);
		((void (*)(double))dlsym(library, "plugin_run"))(MS / 2.0);
		dlclose(library);
	}
#endif
}

FRAME static void forks(void)
{
	if (!fork()) {
		leaf();
		_exit(0);
	}
	wait(NULL);
}

int main(int argc, char **argv)
{
	const char *mode = argv[1];
	pthread_t thread;

	if (strcmp(mode, "plain") == 0)
		leaf();
	else if (strcmp(mode, "thread") == 0 && !pthread_create(&thread, NULL, in_thread, NULL))
		pthread_join(thread, NULL);
	else if (strcmp(mode, "signal") == 0 || strcmp(mode, "altstack") == 0)
		interrupted(*mode == 'a' ? SA_ONSTACK : 0);
	else if (strcmp(mode, "vdso") == 0)
		reads_clock();
	else if (strcmp(mode, "realign") == 0)
		realigned(argc);
	else if (strcmp(mode, "roomy") == 0)
		roomy(30);
	else if (strcmp(mode, "kernel") == 0)
		calls_kernel();
	else if (strcmp(mode, "dlopen") == 0 || strcmp(mode, "unlink") == 0)
		loads(argv + 2, *mode == 'u');
	else if (strcmp(mode, "fork") == 0)
		forks();
	else if (strcmp(mode, "exec") == 0)
		execl(argv[0], argv[0], "plain", NULL);
	else if (strcmp(mode, "later") == 0 && puts("ready") && !fflush(stdout) && getchar())
		leaf();
	KEEP_FRAME();
	return 0;
}
