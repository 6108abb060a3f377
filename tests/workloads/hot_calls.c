// SPDX-License-Identifier: MIT
/*
 * hot_calls LIBRARY FUNCTION COUNT [PER_SECOND]: calls a function of a library that it loads
 * itself, in a forked child too if FORK is set, after a line of input if WAIT is. Prints the
 * nanoseconds that a call took in the fastest batch.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define BATCH 1000

static double now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int argc, char **argv)
{
	int (*function)(long, long, long, long) = dlsym(dlopen(argv[1], RTLD_NOW), argv[2]);
	long count = atol(argv[3]);
	double period_ns = argc > 4 ? 1e9 / atof(argv[4]) : 0, least_ns = 1e18;

	if (!function)
		return 1;
	if (getenv("FORK") && fork())
		wait(NULL);
	if (getenv("WAIT") && (puts("ready") < 0 || fflush(stdout) || getchar() == EOF))
		return 1;

	double start_ns = now_ns();

	for (long done = 0; done < count;) {
		double batch_ns = now_ns();

		for (int i = 0; i < BATCH && done < count; i++, done++)
			function(0, 1, 8, 0);
		batch_ns = now_ns() - batch_ns;
		least_ns = batch_ns < least_ns ? batch_ns : least_ns;

		double ahead_ns = start_ns + (double)done * period_ns - now_ns();

		if (ahead_ns > 0)
			usleep((useconds_t)(ahead_ns / 1000));
	}
	printf("%.0f ns a call, %.0f a second\n", least_ns / BATCH,
	       (double)count * 1e9 / (now_ns() - start_ns));
}
