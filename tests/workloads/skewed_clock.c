// SPDX-License-Identifier: MIT
/* Preloaded, it puts the wall clock SKEW_S seconds ahead, which no namespace can. */
#include <dlfcn.h>
#include <time.h>

#define SKEW_S 90

int clock_gettime(clockid_t clock, struct timespec *time)
{
	int (*real)(clockid_t, struct timespec *) = dlsym(RTLD_NEXT, "clock_gettime");
	int result = real(clock, time);

	if (!result && clock == CLOCK_REALTIME)
		time->tv_sec += SKEW_S;
	return result;
}
