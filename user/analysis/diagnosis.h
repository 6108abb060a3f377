// SPDX-License-Identifier: MIT
/*
 * Names the culprit of a hang: the rank that is dead, in a lock cycle, or outside communication
 * while others wait inside it. docs/hangs.md has the rules. Time is linear in the threads.
 */
#pragma once

#include "analysis/lock_cycles.h"
#include "base/clock.h"

/* Blocked for this long, a thread is not just between two steps. */
#define LONG_WAIT_NS (2 * NS_PER_S)
/* Failing that, nothing may change in looks that span this long. */
#define LONG_WATCH_NS NS_PER_S

enum stance {
	STANCE_NONE, /* not a member of the job, or unreadable */
	STANCE_INSIDE, /* communication */
	STANCE_OUTSIDE,
	STANCE_LEAVING, /* tearing down while the others still communicate */
	STANCE_HELD, /* stopped, frozen, or in state D, wherever it is */
	STANCE_DEAD,
	NR_STANCES,
};

struct standing {
	enum stance stance;
	const struct dumped_thread *thread; /* the one that shows it; NULL if it has none */
	const char *operation; /* that it is in, or NULL */
	bool progressed; /* between looks */
	bool is_suspect;
};

struct diagnosis {
	struct standing *standings; /* by process index */
	id_ranges members[NR_STANCES], suspects; /* process indexes */
	id_ranges missing_ranks;
	lock_cycles deadlocks;
	bool progressed; /* some member did */
	bool unsettled; /* another look may find a suspect */
	/* The same for this part of a job, once it is merged with the rest. */
	bool unsettled_if_merged;

	/* In plain words. The texts are the target's, so not safe for a terminal as they are. */
	char *headline; /* "Suspect: rank 2 (pid 41 on node1)" */
	char *reason; /* one sentence */
	VEC(char *) gaps; /* what the dump lacks */
	VEC(char *) evidence;
};

void diagnose(const struct snapshot *snapshot, struct diagnosis *out);
void diagnosis_free(struct diagnosis *diagnosis);

/* A dump and its diagnosis: what the renderers take. */
struct findings {
	struct report *report;
	struct snapshot snapshot;
	struct diagnosis diagnosis;
};

/* Follow it with findings_free() in any case. @report stays the caller's, and must stay open. */
int findings_load(struct report *report, struct findings *out);
void findings_free(struct findings *findings);
