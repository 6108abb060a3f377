// SPDX-License-Identifier: MIT
/* The table "system_memory", from /proc/meminfo. */
#include "collect/host/procfile.h"

enum { TOTAL, AVAILABLE, CACHED, DIRTY, SWAP_TOTAL, SWAP_FREE, NR_FIELDS };

static const char *const names[NR_FIELDS] = {
	"MemTotal", "MemAvailable", "Cached", "Dirty", "SwapTotal", "SwapFree",
};
static const struct metric metrics[] = {
	{ "system_memory", "total_bytes", METRIC_PEAK },
	{ "system_memory", "used_bytes", METRIC_GAUGE },
	{ "system_memory", "cached_bytes", METRIC_GAUGE },
	{ "system_memory", "dirty_bytes", METRIC_GAUGE },
	{ "system_memory", "swap_used_bytes", METRIC_GAUGE },
};

static void system_memory_tick(void *state, struct session *session)
{
	char *text = procfile_read(state, session, OFTEN_NS);
	uint64_t kib[NR_FIELDS] = {};

	if (!text)
		return;
	scan_named(text, names, NR_FIELDS, kib);

	uint64_t levels[] = { kib[TOTAL], kib[TOTAL] - kib[AVAILABLE], kib[CACHED], kib[DIRTY],
			      kib[SWAP_TOTAL] - kib[SWAP_FREE] };

	for (size_t i = 0; i < ARRAY_SIZE(metrics); i++)
		counters_set(session->counters, host_key(&metrics[i], NULL),
			     (int64_t)(levels[i] << 10));
}

static uint32_t system_memory_open(void *state, struct session *session)
{
	return procfile_open(state, session, "system memory", "/proc/meminfo", MOUNT_PROC) ?
		       host_system_memory_collector.types :
		       0;
}

const struct collector host_system_memory_collector = {
	.name = "system memory",
	.types = TYPE_BIT(COLLECT_OS) | TYPE_BIT(COLLECT_MEMORY),
	.state_size = sizeof(struct procfile),
	.open = system_memory_open,
	.tick = system_memory_tick,
	.close = procfile_close,
};
