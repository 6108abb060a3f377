// SPDX-License-Identifier: MIT
#include "base/clock.h"

#include <time.h>

#include "base/util.h"

static uint64_t read_clock(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * NS_PER_S + time.tv_nsec;
}

uint64_t clock_now_ns(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

uint64_t clock_wall_ns(void)
{
	return read_clock(CLOCK_REALTIME);
}

uint64_t clock_cpu_ns(void)
{
	return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

void clock_sleep(uint64_t duration_ns)
{
	struct timespec left = { duration_ns / NS_PER_S, duration_ns % NS_PER_S };

	while (nanosleep(&left, &left) && errno == EINTR)
		;
}

void clock_format(uint64_t wall_ns, const char *format, char *out, size_t size)
{
	time_t seconds = wall_ns / NS_PER_S;
	struct tm local;

	if (!localtime_r(&seconds, &local) || !strftime(out, size, format, &local))
		out[0] = '\0';
}

struct timestamp clock_timestamp(uint64_t wall_ns)
{
	struct timestamp stamp;
	char seconds[16];

	clock_format(wall_ns, "%Y%m%d%H%M%S", seconds, sizeof(seconds));
	snprintf(stamp.text, sizeof(stamp.text), "%s%03u", seconds,
		 (unsigned int)(wall_ns / NS_PER_MS % 1000));
	return stamp;
}
