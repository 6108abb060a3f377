// SPDX-License-Identifier: MIT
#include "workflow/dumps.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "base/log.h"
#include "base/output.h"
#include "base/units.h"
#include "render/dump.h"
#include "render/export.h"
#include "report/format.h"
#include "report/merge.h"

/* Further looks come soon, since most jobs show progress at once, and then more slowly. */
#define FIRST_PAUSE_NS (20 * NS_PER_MS)
#define LONGEST_PAUSE_NS (160 * NS_PER_MS)
#define MAX_FURTHER_LOOKS 12
/* Kept back from the timeout, to print the result. */
#define RENDERING_NS (200 * NS_PER_MS)
#define UNFINISHED_SUFFIX ".partial"

int memory_report_create(struct memory_report *report)
{
	*report = (struct memory_report){ memfd_create("dump", MFD_CLOEXEC) };
	/* Reading it moves the offset. */
	if (report->fd < 0 || fcntl(report->fd, F_SETFL, O_APPEND))
		return log_fail(-errno, "cannot make a file in memory: %m");
	return 0;
}

static void unload(struct memory_report *report)
{
	findings_free(&report->findings);
	report_close(report->findings.report);
	report->findings = (struct findings){};
}

int memory_report_load(struct memory_report *report)
{
	unload(report);
	return findings_load(report_from_fd(report->fd, "the dump"), &report->findings);
}

void memory_report_close(struct memory_report *report)
{
	unload(report);
	cleanup_close(&report->fd);
}

struct rounds {
	struct dump *dump;
	struct report_writer *writer;
	const pid_list *pids;
	uint32_t count;
	uint64_t deadline_ns, last_took_ns;
};

static int take_round(struct rounds *rounds)
{
	uint64_t start_ns = clock_now_ns();
	int result = dump_take(rounds->dump, rounds->pids, rounds->count++, rounds->deadline_ns);
	int err = report_finish(rounds->writer);

	rounds->last_took_ns = clock_now_ns() - start_ns;
	if (err)
		return log_fail(err, "cannot keep the dump in memory: %s", strerror(-err));
	return MIN(result, 0);
}

/* A round that the deadline cuts short would replace a good look with a poor one. */
static bool has_time_for(const struct rounds *rounds, uint64_t pause_ns)
{
	return clock_now_ns() + pause_ns + rounds->last_took_ns < rounds->deadline_ns;
}

static int take_samples(struct rounds *rounds, const struct dump_plan *plan)
{
	int err = take_round(rounds);

	while (!err && rounds->count < plan->samples) {
		rounds->deadline_ns += plan->interval_ns;
		if (clock_now_ns() + plan->interval_ns / 2 >= rounds->deadline_ns ||
		    rounds->last_took_ns > plan->timeout_ns / 2) {
			log_warning("--timeout left time for only %u of the samples",
				    rounds->count);
			break;
		}
		clock_sleep(plan->interval_ns - MIN(rounds->last_took_ns, plan->interval_ns / 2));
		err = take_round(rounds);
	}
	return err;
}

static int settle(struct rounds *rounds, const struct dump_plan *plan, struct memory_report *report)
{
	const struct diagnosis *diagnosis = &report->findings.diagnosis;
	uint64_t pause_ns = FIRST_PAUSE_NS;
	int err = memory_report_load(report);

	for (int look = 0; !err && look < MAX_FURTHER_LOOKS && has_time_for(rounds, pause_ns);
	     look++) {
		if (!(plan->will_be_merged ? diagnosis->unsettled_if_merged : diagnosis->unsettled))
			break;
		clock_sleep(pause_ns);
		pause_ns = MIN(2 * pause_ns, LONGEST_PAUSE_NS);
		err = take_round(rounds) ?: memory_report_load(report);
	}
	return err;
}

static void record_plan(struct report_writer *writer, const struct dump_plan *plan)
{
	report_write_note(writer, NOTE_FACT, "collected", "stacks");
	if (plan->target)
		report_write_note(writer, NOTE_FACT, "target", plan->target);
	if (plan->trigger)
		report_write_note(writer, NOTE_FACT, "trigger", plan->trigger);
	if (plan->samples > 1)
		report_write_note(writer, NOTE_FACT, NOTE_SAMPLES,
				  format_count(plan->samples).text);
}

int dumps_take(const struct dump_plan *plan, const pid_list *pids, struct memory_report *out)
{
	struct rounds rounds = {
		.pids = pids,
		.deadline_ns =
			clock_now_ns() + plan->timeout_ns - MIN(RENDERING_NS, plan->timeout_ns / 4),
	};
	int err = memory_report_create(out);

	if (err)
		return err;
	rounds.writer = report_writer_new(out->fd, NULL);
	record_plan(rounds.writer, plan);
	if (plan->prepare)
		plan->prepare(plan->context, rounds.writer);
	err = dump_open(&plan->settings, rounds.writer, &rounds.dump);
	if (!err) {
		err = take_samples(&rounds, plan) ?: settle(&rounds, plan, out);
		dump_close(rounds.dump);
	}
	report_writer_free(rounds.writer);
	return err;
}

enum dump_file { STACKS_TEXT, STACKS_JSON, STACKS_2D, STACKS_3D, REPORT, PAGE, STACKCORE };

struct directory {
	const char *path;
	const struct findings *findings;
	bool full;
};

static int write_file(const struct directory *directory, const char *name, enum dump_file kind,
		      const struct dumped_process *process)
{
	AUTO_FREE char *path = xasprintf("%s/%s", directory->path, name);
	const struct findings *findings = directory->findings;
	FILE *out;
	int err = output_open(path, false, &out);

	if (err)
		return err;
	if (kind == STACKS_TEXT)
		render_dump_text(out, findings, directory->full);
	else if (kind == STACKS_JSON)
		render_dump_json(out, findings);
	else if (kind == REPORT)
		err = report_merge(findings->report, fileno(out), path);
	else if (kind == PAGE)
		err = html_format.write(out, findings->report,
					&(struct export_options){ .path = path });
	else if (kind == STACKCORE)
		render_stackcore(out, &findings->snapshot, process);
	else
		render_dump_dot(out, &findings->snapshot, kind == STACKS_3D);
	return output_close(out, path) ?: err;
}

/* The vendor's name, with the host too where there are several. */
static char *stackcore_name(const struct snapshot *snapshot, const struct dumped_process *process)
{
	bool with_host = snapshot->nr_hosts > 1;
	char *name = xasprintf("stackcore_tracer_35_%u_%.32s%s%.128s_%s%03u.txt",
			       process->process->pid, process->process->name, with_host ? "_" : "",
			       with_host ? process->host : "",
			       clock_timestamp(process->dump.time_ns).text,
			       (unsigned int)(process->dump.time_ns / NS_PER_US % 1000));

	for (char *at = name; *at; at++)
		if (!isalnum((unsigned char)*at) && !strchr("._-", *at))
			*at = '_';
	return name;
}

static int fill_directory(const struct directory *directory)
{
	const struct snapshot *snapshot = &directory->findings->snapshot;
	int err = write_file(directory, "report" REPORT_SUFFIX, REPORT, NULL)	  ?:
			  write_file(directory, "stacks.txt", STACKS_TEXT, NULL)  ?:
			  write_file(directory, "stacks.json", STACKS_JSON, NULL) ?:
			  write_file(directory, "stacks.dot", STACKS_2D, NULL);

	if (!err && snapshot->sampled)
		err = write_file(directory, "stacks.3D.dot", STACKS_3D, NULL);
	vec_foreach(process, &snapshot->processes) {
		AUTO_FREE char *name = stackcore_name(snapshot, *process);

		err = err ?: write_file(directory, name, STACKCORE, *process);
	}
	return err ?: write_file(directory, "report.html", PAGE, NULL);
}

int dumps_fill_directory(const struct findings *findings, const char *unfinished, bool full)
{
	return fill_directory(&(struct directory){ unfinished, findings, full });
}

/* Another xsys may have taken this millisecond. */
int dumps_publish_directory(const char *unfinished, const char *parent, char **path)
{
	for (;; clock_sleep(NS_PER_MS)) {
		AUTO_FREE char *name = output_result_path(parent, "output", "");

		if (!rename(unfinished, name)) {
			*path = xstrdup(name);
			return 0;
		}
		if (errno != EEXIST && errno != ENOTEMPTY)
			return log_fail(-errno, "cannot rename %s, which holds the dump: %m",
					unfinished);
	}
}

int dumps_save_directory(const struct findings *findings, const char *parent, bool full,
			 char **path)
{
	AUTO_FREE char *unfinished = NULL;
	int err = output_make_result_directory(parent, "dump", UNFINISHED_SUFFIX, &unfinished);

	if (err)
		return err;
	err = dumps_fill_directory(findings, unfinished, full);
	if (err)
		log_warning("what could be written is in %s", unfinished);
	return err ?: dumps_publish_directory(unfinished, parent, path);
}
