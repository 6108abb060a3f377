// SPDX-License-Identifier: MIT
/* Shared by the workloads whose call chains are known. */
#pragma once

#include <time.h>

/* Keeps a function, and its frame, exactly as written. */
#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noinline, noclone))
#endif
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

static inline double cpu_ms(void)
{
	struct timespec used;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return (double)used.tv_sec * 1e3 + (double)used.tv_nsec / 1e6;
}

static inline __attribute__((always_inline)) void count_down(long rounds)
{
	for (unsigned long value = 1; rounds--;) {
		value = value * 6364136223846793005UL + 1;
		__asm__ volatile("" : "+r"(value));
	}
}

#define BURN_MS(ms) for (double end_ = cpu_ms() + (ms); cpu_ms() < end_;)

static inline __attribute__((always_inline)) void burn(double ms)
{
	BURN_MS(ms)
		count_down(200000);
}
