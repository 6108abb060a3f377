// SPDX-License-Identifier: MIT
/*
 * unprobed_rank spin|poll: spends 95% of its time in a collective that only its frame gives
 * away. It stays inside for as long as the file "hang" exists.
 */
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "burn.h"

static double now_s(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static bool should_hang(void)
{
	return !access("hang", F_OK);
}

FRAME static void pass_time(double seconds, bool polls, bool may_hang)
{
	for (double end_s = now_s() + seconds; now_s() < end_s || (may_hang && should_hang());)
		if (polls)
			usleep(2000);
		else
			count_down(10000);
}

FRAME void MPI_Allreduce(bool polls)
{
	pass_time(0.019, polls, true);
	KEEP_FRAME();
}

int main(int argc, char **argv)
{
	const char *mode = argv[argc - 1];

	puts("ready");
	fflush(stdout);
	for (;;) {
		MPI_Allreduce(strcmp(mode, "spin") != 0);
		pass_time(0.001, false, false);
	}
}
