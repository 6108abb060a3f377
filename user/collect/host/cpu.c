// SPDX-License-Identifier: MIT
/* The tables "cpu" and "system", from /proc/stat. */
#include "collect/host/procfile.h"

/* The file counts in hundredths of a second, so shorter periods are mostly rounding. */
#define PERIOD_NS (200 * NS_PER_MS)

/* In the order of the file. Guest time is already part of USER and NICE. */
enum { USER, NICE, SYSTEM, IDLE, IOWAIT, IRQ, SOFTIRQ, STEAL, NR_STATES };

#define STATE(name)                                   \
	{                                             \
		"cpu", name, METRIC_COUNTER, 3, "cpu" \
	}

static const struct {
	int state;
	struct metric metric;
} states[] = {
	{ USER, STATE("user_s") },	 { NICE, STATE("nice_s") },
	{ SYSTEM, STATE("system_s") },	 { IRQ, STATE("irq_s") },
	{ SOFTIRQ, STATE("softirq_s") }, { STEAL, STATE("steal_s") },
	{ IOWAIT, STATE("iowait_s") },	 { IDLE, STATE("idle_s") },
};

static const struct {
	const char *word;
	struct metric metric;
} scalars[] = {
	{ "intr", { "system", "interrupts" } },
	{ "ctxt", { "system", "context_switches" } },
	{ "processes", { "system", "forks" } },
	{ "procs_running", { "system", "runnable_threads", METRIC_GAUGE, 2 } },
	{ "procs_blocked", { "system", "iowait_threads", METRIC_GAUGE, 2 } },
};
static const struct metric busy_metric = { "system", "cpu_busy_percent", METRIC_GAUGE, 2 };

struct cpu {
	struct procfile stat;
	uint64_t period_ns, ms_per_tick;
	uint64_t busy_ticks, all_ticks, ticks_ns; /* of the whole host, and when they were read */
};

static void record_core(struct cpu *cpu, struct counters *counters, const char *core, char *line)
{
	uint64_t ticks[NR_STATES];

	scan_numbers(&line, ticks, NR_STATES);
	for (size_t i = 0; i < ARRAY_SIZE(states); i++)
		counters_total(counters, host_key(&states[i].metric, core),
			       ticks[states[i].state] * cpu->ms_per_tick);
}

static void record_busy(struct cpu *cpu, struct counters *counters, char *line)
{
	uint64_t ticks[NR_STATES];

	scan_numbers(&line, ticks, NR_STATES);

	uint64_t busy = ticks[USER] + ticks[NICE] + ticks[SYSTEM] + ticks[IRQ] + ticks[SOFTIRQ];
	uint64_t all = busy + ticks[IDLE] + ticks[IOWAIT] + ticks[STEAL];
	uint64_t now_ns = cpu->stat.read_ns;

	if (cpu->all_ticks && all == cpu->all_ticks)
		return;
	if (cpu->all_ticks && all > cpu->all_ticks && busy >= cpu->busy_ticks)
		counters_add(counters, host_key(&busy_metric, NULL),
			     MIN(10000 * (busy - cpu->busy_ticks) / (all - cpu->all_ticks), 10000),
			     now_ns - cpu->ticks_ns);
	cpu->busy_ticks = busy;
	cpu->all_ticks = all;
	cpu->ticks_ns = now_ns;
}

static void record_scalar(struct counters *counters, const char *word, char *line)
{
	uint64_t number;

	for (size_t i = 0; i < ARRAY_SIZE(scalars); i++) {
		const struct metric *metric = &scalars[i].metric;

		if (!streq(word, scalars[i].word) || !scan_numbers(&line, &number, 1))
			continue;
		/* The thread that reads the file is always running. */
		if (streq(word, "procs_running"))
			number -= !!number;
		if (metric->kind == METRIC_GAUGE)
			counters_set(counters, host_key(metric, NULL), (int64_t)number * 100);
		else
			counters_total(counters, host_key(metric, NULL), number);
	}
}

static void cpu_tick(void *state, struct session *session)
{
	struct cpu *cpu = state;
	char *text = procfile_read(&cpu->stat, session, cpu->period_ns);

	for (char *line; (line = scan_line(&text));) {
		const char *word = scan_word(&line);

		if (streq(word, "cpu"))
			record_busy(cpu, session->counters, line);
		else if (starts_with(word, "cpu"))
			record_core(cpu, session->counters, word + strlen("cpu"), line);
		else
			record_scalar(session->counters, word, line);
	}
}

static uint32_t cpu_open(void *state, struct session *session)
{
	struct cpu *cpu = state;

	cpu->period_ns = period_for_cpus(PERIOD_NS);
	cpu->ms_per_tick = 1000 / sysconf(_SC_CLK_TCK);
	return procfile_open(&cpu->stat, session, "CPU use", "/proc/stat", MOUNT_PROC) ?
		       TYPE_BIT(COLLECT_OS) :
		       0;
}

const struct collector host_cpu_collector = {
	.name = "CPU use",
	.types = TYPE_BIT(COLLECT_OS),
	.state_size = sizeof(struct cpu),
	.open = cpu_open,
	.tick = cpu_tick,
	.close = procfile_close,
};
