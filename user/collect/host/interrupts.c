// SPDX-License-Identifier: MIT
/* The table "interrupts": each source that fired, summed over the CPUs. */
#include "base/text.h"
#include "collect/host/procfile.h"

static const struct metric count_metric = { "interrupts", "count", .label = "interrupt" };

struct interrupts {
	struct procfile hard, soft;
	uint64_t period_ns;
};

static size_t count_words(char *line)
{
	size_t count = 0;

	while (line && *scan_word(&line))
		count++;
	return count;
}

/* "36 virtio1-req.0" from a numbered line; the others have a description, or nothing. */
static void name_interrupt(char *out, size_t size, const char *prefix, const char *id, char *rest)
{
	const char *what = text_trim(rest);

	if (*id >= '0' && *id <= '9')
		for (const char *gap; (gap = strstr(what, "  "));)
			what = gap + strspn(gap, " ");
	snprintf(out, size, "%s%s%s%s", prefix, id, *what ? " " : "", what);
}

static void record_lines(struct counters *counters, const char *prefix, char *text)
{
	size_t nr_cpus = count_words(scan_line(&text));
	char name[96];

	for (char *line; (line = scan_line(&text));) {
		const char *id = scan_word(&line);
		uint64_t total = 0, count;

		for (size_t cpu = 0; cpu < nr_cpus && scan_numbers(&line, &count, 1); cpu++)
			total += count;
		name_interrupt(name, sizeof(name), prefix, id, line);
		counters_sparse_total(counters, host_key(&count_metric, name), total);
	}
}

static void interrupts_tick(void *state, struct session *session)
{
	struct interrupts *files = state;

	record_lines(session->counters, "", procfile_read(&files->hard, session, files->period_ns));
	record_lines(session->counters, "softirq ",
		     procfile_read(&files->soft, session, files->period_ns));
}

static uint32_t interrupts_open(void *state, struct session *session)
{
	struct interrupts *files = state;
	bool hard =
		procfile_open(&files->hard, session, "interrupts", "/proc/interrupts", MOUNT_PROC);
	bool soft = procfile_open(&files->soft, session, "softirqs", "/proc/softirqs", MOUNT_PROC);

	files->period_ns = period_for_cpus(SELDOM_NS);
	return hard || soft ? TYPE_BIT(COLLECT_OS) : 0;
}

static void interrupts_close(void *state)
{
	struct interrupts *files = state;

	procfile_close(&files->hard);
	procfile_close(&files->soft);
}

const struct collector host_interrupts_collector = {
	.name = "interrupts",
	.types = TYPE_BIT(COLLECT_OS),
	.state_size = sizeof(struct interrupts),
	.open = interrupts_open,
	.tick = interrupts_tick,
	.close = interrupts_close,
};
