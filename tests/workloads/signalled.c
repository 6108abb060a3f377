// SPDX-License-Identifier: MIT
/*
 * signalled MODE: prints "ready", and meets a signal. With "segv" or "overflow" it faults after a
 * line of input; with "handle" or "sigwait" it prints each SIGUSR1; with "plain" it only waits.
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "burn.h"

static int *volatile bad_pointer = (int *)0x1234;
static volatile int goes_on = 1;

static void on_usr1(int signal)
{
	goes_on = signal == SIGUSR1 && write(STDOUT_FILENO, "got it\n", 7) > 0;
}

FRAME static void write_through_bad_pointer(void)
{
	*bad_pointer = 1;
	KEEP_FRAME();
}

/* NOLINTNEXTLINE(misc-no-recursion): it is meant to overflow */
FRAME static void recurse(const volatile char *outer)
{
	volatile char local[512] = { *outer };

	if (goes_on)
		recurse(local);
	KEEP_FRAME();
}

FRAME static void await_signal(void)
{
	while (goes_on)
		pause();
	KEEP_FRAME();
}

FRAME static void *bystander(void *unused)
{
	await_signal();
	KEEP_FRAME();
	return unused;
}

int main(int argc, char **argv)
{
	const char *mode = argv[argc - 1];
	sigset_t usr1;
	int taken;

	sigemptyset(&usr1);
	sigaddset(&usr1, SIGUSR1);
	if (!strcmp(mode, "sigwait"))
		sigprocmask(SIG_BLOCK, &usr1, NULL);
	if (!strcmp(mode, "handle"))
		signal(SIGUSR1, on_usr1);
	pthread_create(&(pthread_t){ 0 }, NULL, bystander, NULL);
	puts("ready");
	fflush(stdout);
	if (!strcmp(mode, "segv") && getchar())
		write_through_bad_pointer();
	if (!strcmp(mode, "overflow") && getchar())
		recurse("");
	while (!strcmp(mode, "sigwait") && !sigwait(&usr1, &taken))
		on_usr1(taken);
	await_signal();
	return 0;
}
