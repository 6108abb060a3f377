// SPDX-License-Identifier: MIT
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS (1000 * NS_PER_US)
#define NS_PER_S (1000 * NS_PER_MS)

uint64_t clock_read_ns(clockid_t clock);
/* CLOCK_MONOTONIC, which is also the clock of bpf_ktime_get_ns(). */
uint64_t clock_now_ns(void);
uint64_t clock_wall_ns(void);
/* CPU time of this process so far. */
uint64_t clock_cpu_ns(void);
void clock_sleep(uint64_t duration_ns);

/* How far this host's wall clock is ahead of another's. */
struct clock_offset {
	int64_t ns;
	uint64_t uncertainty_ns;
};

/* An offset within its own uncertainty would only add noise to clocks that agree. */
bool clock_offset_is_certain(const struct clock_offset *offset);
/* @wall_ns in the other clock, if @offset is certain. */
uint64_t clock_correct(uint64_t wall_ns, const struct clock_offset *offset);
/* From now on, clock_wall_ns() tells the other host's time, if the offset is certain. */
void clock_set_offset(const struct clock_offset *offset);
/* NULL unless one was set. */
const struct clock_offset *clock_get_offset(void);

/* strftime() of a wall-clock time, in the local zone. */
void clock_format(uint64_t wall_ns, const char *format, char *out, size_t size);

/* YYYYMMDDHHMMSSmmm, as in the names of result directories. */
struct timestamp {
	char text[24];
};
struct timestamp clock_timestamp(uint64_t wall_ns);
