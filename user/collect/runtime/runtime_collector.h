// SPDX-License-Identifier: MIT
/* What the parts of the collector of runtime calls share. */
#pragma once

#include "base/intern.h"
#include "collect/collector.h"
#include "kernel/perf.h"
#include "kernel/uprobes.h"
#include "runtime/sites.h"
#include "target/spaces.h"

#define MAX_NAME_BYTES MAX_TEXT_BYTES

/* By its index in the program's probes. */
struct probed_function {
	const struct runtime_library *library;
	const struct runtime_function *function;
	char *symbol;
};

struct runtime {
	struct session *session;
	struct runtime_bpf *bpf; /* NULL until something is to be probed */
	struct runtime_control *control;
	int load_error;
	enum recording recording;
	uint64_t tracking_since_ns; /* processes that are older were met in mid-run */
	uint32_t newborn_pid; /* but this one was not */
	VEC(struct probed_function) functions;
	uint64_t read_second;

	/* For program.c. */
	bool is_multi, returns_trip_seccomp;
	uint32_t trap_ns[2][2]; /* by whether it is stepped, and whether timed */

	/* For files.c. */
	struct spaces *spaces, *own_spaces;
	VEC(struct runtime_file *) files;
	struct map files_by_mapping, late_processes;
	uint32_t used_types;
	bool warned_of_seccomp;

	/* For names.c. */
	struct map texts;
	size_t text_bytes, name_bytes;

	/* For totals.c. */
	struct map totals;
	uint64_t totals_ns, trap_cost_ns, thinned;
	bool warned_of_budget;
	struct cookie_relay relay;
};

/* program.c */

/* Load the program unless that is done. Says once why it cannot. */
int runtime_load(struct runtime *runtime);
void runtime_unload(struct runtime *runtime);
void runtime_set_recording(struct runtime *runtime, enum recording recording);
/* The index of the probe for @site, or -ENOSPC. */
int runtime_probe_index(struct runtime *runtime, const struct site *site);
/* Call @visit for each entry of a hash map, and delete those for which it returns true. */
void runtime_sweep_map(struct runtime *runtime, const struct bpf_map *map,
		       bool (*visit)(struct runtime *runtime, const void *key, const void *value,
				     void *context),
		       void *context);

static inline const struct probed_function *runtime_function_at(const struct runtime *runtime,
								uint32_t index)
{
	return &runtime->functions.items[index];
}

/* Whether a call that a thread has entered is one to tell of. */
static inline bool runtime_call_counts(const struct runtime *runtime, const struct call *call)
{
	return !(call->flags & CALL_IS_SHADOWED) &&
	       !runtime->control->probes[call->probe].is_detached;
}

static inline const char *runtime_api_name(const struct probed_function *function)
{
	return collect_type_names[function->library->api];
}

static inline bool runtime_met_late(const struct runtime *runtime,
				    const struct task_identity *identity)
{
	return identity->birth < runtime->tracking_since_ns &&
	       identity->pid != runtime->newborn_pid;
}

/* files.c */

/* Probe what can be found now, and from then on what the targets map. */
int runtime_files_open(struct runtime *runtime);
/* Attach everything again, without the functions that are marked as detached. */
void runtime_files_reattach(struct runtime *runtime);
/* Whether @pid may have called @api before the probes were in place. */
bool runtime_files_were_late(const struct runtime *runtime, uint32_t pid, enum collect_type api);
void runtime_files_warn_of_unused(struct runtime *runtime);
void runtime_files_close(struct runtime *runtime);

/* names.c */

void runtime_on_text(void *runtime, const void *record, size_t size);
uint64_t runtime_text_id(const char *text);
/* What the subject of a call of @kind is called. False if its text has not arrived. */
bool runtime_name_subject(struct runtime *runtime, const struct task_identity *identity,
			  enum call_kind kind, uint64_t subject, char name[MAX_NAME_BYTES]);
void runtime_names_close(struct runtime *runtime);

/* events.c */

void runtime_on_call(void *runtime, const void *record, size_t size);
void runtime_on_stack(void *runtime, const void *record, size_t size);
/* Record the calls that threads died in; with @all, also those that are under way. */
void runtime_record_unfinished(struct runtime *runtime, bool all);

/* totals.c */

void runtime_read_totals(struct runtime *runtime);
void runtime_totals_close(struct runtime *runtime);
