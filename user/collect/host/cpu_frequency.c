// SPDX-License-Identifier: MIT
/* The table "cpu_frequency", from cpufreq. */
#include "collect/host/sensors.h"

#define CPUS "/sys/devices/system/cpu"

static const struct sensor_kind frequency = {
	.level = { "cpu_frequency", "frequency_mhz", METRIC_GAUGE, 3, "cpu" },
};

static uint32_t cpu_frequency_open(void *state, struct session *session)
{
	AUTO_GLOB glob_t cpus = paths_matching(CPUS, "cpu[0-9]*");

	glob_foreach(cpu, &cpus)
		sensors_add(
			state, &frequency, path_basename(*cpu) + strlen("cpu"),
			(struct sensor_input){ sysfs_open("%s/cpufreq/scaling_cur_freq", *cpu) });
	if (sensors_open(state, session, "CPU frequency", OFTEN_NS))
		return TYPE_BIT(COLLECT_POWER);
	return session_unavailable(session, "CPU frequency",
				   "there is no cpufreq driver; virtual machines have none, and "
				   "elsewhere the firmware must leave frequency control to the OS");
}

const struct collector host_cpu_frequency_collector = {
	.name = "CPU frequency",
	.types = TYPE_BIT(COLLECT_POWER),
	.open = cpu_frequency_open,
	SENSOR_CALLBACKS,
};
