// SPDX-License-Identifier: MIT
/* Allows something @burst times at once, and then once every @period_ns. */
#pragma once

#include "base/clock.h"
#include "base/util.h"

struct quota {
	uint64_t burst, period_ns;
	uint64_t spent_until_ns;
};

static inline bool quota_take(struct quota *quota)
{
	uint64_t now_ns = clock_now_ns(), until_ns = MAX(quota->spent_until_ns, now_ns);

	if (until_ns - now_ns > (quota->burst - 1) * quota->period_ns)
		return false;
	quota->spent_until_ns = until_ns + quota->period_ns;
	return true;
}
