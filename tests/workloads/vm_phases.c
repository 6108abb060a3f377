// SPDX-License-Identifier: MIT
/* vm_phases ROUNDS: spins and sleeps in turn, 100 frames deep. With 0, it sleeps for good. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define DEPTH 100
#define PHASE_MS 50
#define NOINLINE __attribute__((noinline))

static volatile long sink;

static NOINLINE void spin(void)
{
	for (clock_t end = clock() + PHASE_MS * CLOCKS_PER_SEC / 1000; clock() < end;)
		for (int i = 0; i < 100000; i++)
			sink++;
}

static NOINLINE void nap(void)
{
	usleep(PHASE_MS * 1000);
	sink++;
}

static NOINLINE void hang(void)
{
	puts("ready");
	fflush(stdout);
	pause();
	sink++;
}

static NOINLINE void descend(int depth, void (*leaf)(void)) // NOLINT(misc-no-recursion)
{
	if (depth)
		descend(depth - 1, leaf);
	else
		leaf();
	sink++;
}

int main(int argc, char **argv)
{
	int rounds = argc > 1 ? atoi(argv[1]) : 0;

	if (!rounds)
		descend(DEPTH, hang);
	for (int i = 0; i < rounds; i++) {
		descend(DEPTH, spin);
		descend(DEPTH, nap);
	}
	return 0;
}
