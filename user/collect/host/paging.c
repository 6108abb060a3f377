// SPDX-License-Identifier: MIT
/* The table "paging", from /proc/vmstat. */
#include "collect/host/procfile.h"

enum { ALLOCATED = 2, NR_FIELDS = 11 };

static const char *const names[NR_FIELDS] = {
	"pgfault",	 "pgmajfault",		"pgalloc_",	  "allocstall_",
	"compact_stall", "pgsteal_direct",	"pgsteal_kswapd", "pswpin",
	"pswpout",	 "numa_pages_migrated", "oom_kill",
};
static const struct metric totals[NR_FIELDS] = {
	{ "paging", "faults" },
	{ "paging", "major_faults" },
	{ "paging", "allocated_pages" },
	{ "paging", "reclaim_stalls" },
	{ "paging", "compaction_stalls" },
	{ "paging", "direct_reclaimed_pages" },
	{ "paging", "background_reclaimed_pages" },
	{ "paging", "swapped_in_pages" },
	{ "paging", "swapped_out_pages" },
	{ "paging", "numa_migrated_pages" },
	{ "paging", "oom_kills" },
};
static const struct metric rate_metric = { "paging", "allocated_bytes_per_s", METRIC_GAUGE };

static void paging_tick(void *state, struct session *session)
{
	char *text = procfile_read(state, session, SELDOM_NS);
	uint64_t fields[NR_FIELDS] = {};

	if (!text)
		return;

	uint32_t found = scan_named(text, names, NR_FIELDS, fields);

	for (size_t i = 0; i < NR_FIELDS; i++)
		if (found & 1U << i)
			counters_total(session->counters, host_key(&totals[i], NULL), fields[i]);
	if (found & 1U << ALLOCATED)
		counters_rate(session->counters, host_key(&rate_metric, NULL),
			      fields[ALLOCATED] * getpagesize());
}

static uint32_t paging_open(void *state, struct session *session)
{
	return procfile_open(state, session, "paging", "/proc/vmstat", MOUNT_PROC) ?
		       host_paging_collector.types :
		       0;
}

const struct collector host_paging_collector = {
	.name = "paging",
	.types = TYPE_BIT(COLLECT_MEMORY),
	.state_size = sizeof(struct procfile),
	.open = paging_open,
	.tick = paging_tick,
	.close = procfile_close,
};
