// SPDX-License-Identifier: MIT
/* The table "dram": the traffic of all memory controllers. */
#include "collect/host/pmu.h"

static const struct sensor_kind reads = { { "dram", "read_bytes" },
					  { "dram", "read_bytes_per_s", METRIC_GAUGE } };
static const struct sensor_kind writes = { { "dram", "written_bytes" },
					   { "dram", "written_bytes_per_s", METRIC_GAUGE } };

static const struct pmu_event events[] = {
	{ "uncore_imc*", "{cas_count_read{,_sch[01]},data_read{,s}}", &reads, 64 },
	{ "uncore_imc*", "{cas_count_write{,_sch[01]},data_write{,s}}", &writes, 64 },
	{ "amd_umc_*", "event=0x0a,rdwrmask=1", &reads, 64 },
	{ "amd_umc_*", "event=0x0a,rdwrmask=2", &writes, 64 },
	{ "hisi_sccl*_ddrc*", "flux_rd", &reads, 32 },
	{ "hisi_sccl*_ddrc*", "flux_wr", &writes, 32 },
};

static uint32_t dram_open(void *state, struct session *session)
{
	for (size_t i = 0; i < ARRAY_SIZE(events); i++)
		pmu_add_uncore(state, &events[i]);
	if (sensors_open(state, session, "DRAM bandwidth", OFTEN_NS))
		return TYPE_BIT(COLLECT_MEMORY);
	return session_unavailable(session, "DRAM bandwidth",
				   "no memory controller's counters (uncore_imc, amd_umc, "
				   "hisi_ddrc) in /sys/bus/event_source/devices; virtual machines "
				   "have none");
}

const struct collector host_dram_collector = {
	.name = "DRAM bandwidth",
	.types = TYPE_BIT(COLLECT_MEMORY),
	.open = dram_open,
	SENSOR_CALLBACKS,
};
