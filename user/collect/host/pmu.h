// SPDX-License-Identifier: MIT
/* Hardware counters as sensors. */
#pragma once

#include "collect/host/sensors.h"

/* An event of the PMUs outside the cores, which describe themselves in /sys. */
struct pmu_event {
	const char *pmu; /* a pattern */
	const char *event; /* a pattern of names in its events/, or terms such as "event=0xa" */
	const struct sensor_kind *kind;
	double scale; /* unless the PMU gives one, in MiB */
};

/* Add every instance of @event that this host has. */
void pmu_add_uncore(struct sensors *sensors, const struct pmu_event *event);
/* Add one of perf's generic events, on every CPU. Returns whether there is such an event. */
bool pmu_add_generic(struct sensors *sensors, const struct sensor_kind *kind, uint32_t type,
		     uint64_t config);
