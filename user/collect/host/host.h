// SPDX-License-Identifier: MIT
/* The collectors of the host's own counters, for -r=os, memory, link and power. */
#pragma once

#include "base/clock.h"
#include "collect/collector.h"

/* How often a source is read when the user has not chosen an interval. */
#define EVERY_TICK_NS (100 * NS_PER_MS)
#define OFTEN_NS (500 * NS_PER_MS)
#define SELDOM_NS NS_PER_S

extern const struct collector host_cpu_collector;
extern const struct collector host_runqueue_collector;
extern const struct collector host_interrupts_collector;
extern const struct collector host_disk_collector;
extern const struct collector host_system_memory_collector;
extern const struct collector host_pressure_collector;
extern const struct collector host_paging_collector;
extern const struct collector host_oom_collector;
extern const struct collector host_llc_collector;
extern const struct collector host_dram_collector;
extern const struct collector host_network_collector;
extern const struct collector host_tcp_collector;
extern const struct collector host_rdma_collector;
extern const struct collector host_power_collector;
extern const struct collector host_cpu_frequency_collector;
extern const struct collector host_cpu_idle_collector;
