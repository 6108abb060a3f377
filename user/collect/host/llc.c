// SPDX-License-Identifier: MIT
/* The table "llc": accesses to the last-level cache. */
#include "collect/host/pmu.h"
#include "kernel/perf.h"

#define LLC_READ(result) \
	(PERF_COUNT_HW_CACHE_LL | PERF_COUNT_HW_CACHE_OP_READ << 8 | (result) << 16)

static const struct sensor_kind accesses = { { "llc", "accesses" } };
static const struct sensor_kind misses = { { "llc", "misses" } };

/* AMD's cores do not count their L3. This is its lookup event, from Zen 3 on. */
static const struct pmu_event amd_events[] = {
	{ "amd_l3", "event=0x04,umask=0xff", &accesses },
	{ "amd_l3", "event=0x04,umask=0x01", &misses },
};

static uint32_t llc_open(void *state, struct session *session)
{
	if (pmu_add_generic(state, &misses, PERF_TYPE_HW_CACHE,
			    LLC_READ(PERF_COUNT_HW_CACHE_RESULT_MISS)))
		pmu_add_generic(state, &accesses, PERF_TYPE_HW_CACHE,
				LLC_READ(PERF_COUNT_HW_CACHE_RESULT_ACCESS));
	else
		for (size_t i = 0; i < ARRAY_SIZE(amd_events); i++)
			pmu_add_uncore(state, &amd_events[i]);
	if (sensors_open(state, session, "last-level cache", SELDOM_NS))
		return TYPE_BIT(COLLECT_MEMORY);
	return session_unavailable(session, "last-level cache",
				   "no hardware counter for it; a virtual machine needs a virtual "
				   "PMU");
}

const struct collector host_llc_collector = {
	.name = "last-level cache",
	.types = TYPE_BIT(COLLECT_MEMORY),
	.open = llc_open,
	SENSOR_CALLBACKS,
};
