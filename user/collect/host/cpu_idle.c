// SPDX-License-Identifier: MIT
/* The table "cpu_idle": the time in each of cpuidle's states, over all CPUs. */
#include "collect/host/sensors.h"

#define STATES "cpu[0-9]*/cpuidle/state*"

/* Microseconds per second are ten-thousandths of a percent. */
static const struct sensor_kind residency = {
	{ "cpu_idle", "residency_s", METRIC_COUNTER, 6, "state" },
	{ "cpu_idle", "residency_percent", METRIC_GAUGE, 4, "state" },
	.is_mean = true,
};
static const struct sensor_kind entries = { { "cpu_idle", "entries", .label = "state" } };

static uint32_t cpu_idle_open(void *state, struct session *session)
{
	AUTO_GLOB glob_t states = paths_matching("/sys/devices/system/cpu", STATES);

	glob_foreach(path, &states) {
		struct sysfs_text name = sysfs_read("%s/name", *path);

		sensors_add(state, &residency, name.text,
			    (struct sensor_input){ sysfs_open("%s/time", *path) });
		sensors_add(state, &entries, name.text,
			    (struct sensor_input){ sysfs_open("%s/usage", *path) });
	}
	if (sensors_open(state, session, "CPU idle states", SELDOM_NS))
		return TYPE_BIT(COLLECT_POWER);
	return session_unavailable(session, "CPU idle states",
				   "there is no cpuidle driver; enable C-states in the firmware, "
				   "and boot without idle=poll or cpuidle.off");
}

const struct collector host_cpu_idle_collector = {
	.name = "CPU idle states",
	.types = TYPE_BIT(COLLECT_POWER),
	.open = cpu_idle_open,
	SENSOR_CALLBACKS,
};
