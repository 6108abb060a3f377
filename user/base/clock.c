// SPDX-License-Identifier: MIT
#include "base/clock.h"

#include "base/util.h"

static struct clock_offset wall_offset;
static bool has_wall_offset;

uint64_t clock_read_ns(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * NS_PER_S + time.tv_nsec;
}

uint64_t clock_now_ns(void)
{
	return clock_read_ns(CLOCK_MONOTONIC);
}

bool clock_offset_is_certain(const struct clock_offset *offset)
{
	return (offset->ns < 0 ? -(uint64_t)offset->ns : (uint64_t)offset->ns) >
	       offset->uncertainty_ns;
}

uint64_t clock_correct(uint64_t wall_ns, const struct clock_offset *offset)
{
	return wall_ns - (clock_offset_is_certain(offset) ? offset->ns : 0);
}

void clock_set_offset(const struct clock_offset *offset)
{
	wall_offset = *offset;
	has_wall_offset = true;
}

const struct clock_offset *clock_get_offset(void)
{
	return has_wall_offset ? &wall_offset : NULL;
}

uint64_t clock_wall_ns(void)
{
	return clock_correct(clock_read_ns(CLOCK_REALTIME), &wall_offset);
}

uint64_t clock_cpu_ns(void)
{
	return clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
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
