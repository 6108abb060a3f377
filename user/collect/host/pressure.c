// SPDX-License-Identifier: MIT
/* The table "pressure": for how long some, or all, threads that had work were stalled. */
#include "collect/host/procfile.h"

enum { NR_RESOURCES = 3 };

static const char *const resources[NR_RESOURCES] = { "cpu", "memory", "io" };
/* Microseconds per second are ten-thousandths of a percent. */
static const struct metric metrics[2][2] = {
	{ { "pressure", "some_s", METRIC_COUNTER, 6, "resource" },
	  { "pressure", "some_percent", METRIC_GAUGE, 4, "resource" } },
	{ { "pressure", "full_s", METRIC_COUNTER, 6, "resource" },
	  { "pressure", "full_percent", METRIC_GAUGE, 4, "resource" } },
};

struct pressure {
	struct procfile files[NR_RESOURCES];
	size_t nr_files;
};

static void record_resource(struct counters *counters, const char *resource, char *text)
{
	for (char *line; (line = scan_line(&text));) {
		bool is_full = streq(scan_word(&line), "full");
		char *total = strrchr(line, '=');
		uint64_t stalled_us;

		/* For the CPUs of a whole host, "full" is undefined and printed as 0. */
		if (!total++ || (is_full && streq(resource, "cpu")))
			continue;
		scan_numbers(&total, &stalled_us, 1);
		counters_total(counters, host_key(&metrics[is_full][0], resource), stalled_us);
		counters_rate(counters, host_key(&metrics[is_full][1], resource), stalled_us);
	}
}

static void pressure_tick(void *state, struct session *session)
{
	struct pressure *pressure = state;

	for (size_t i = 0; i < NR_RESOURCES; i++)
		record_resource(session->counters, resources[i],
				procfile_read(&pressure->files[i], session, SELDOM_NS));
}

static uint32_t pressure_open(void *state, struct session *session)
{
	struct pressure *pressure = state;

	for (size_t i = 0; i < NR_RESOURCES; i++) {
		AUTO_FREE char *path = xasprintf("/proc/pressure/%s", resources[i]);

		if (!procfile_open(&pressure->files[pressure->nr_files++], session, "pressure",
				   path, "the kernel needs CONFIG_PSI, and perhaps psi=1 at boot"))
			return 0;
	}
	return TYPE_BIT(COLLECT_OS);
}

static void pressure_close(void *state)
{
	struct pressure *pressure = state;

	for (size_t i = 0; i < pressure->nr_files; i++)
		procfile_close(&pressure->files[i]);
}

const struct collector host_pressure_collector = {
	.name = "pressure",
	.types = TYPE_BIT(COLLECT_OS),
	.state_size = sizeof(struct pressure),
	.open = pressure_open,
	.tick = pressure_tick,
	.close = pressure_close,
};
