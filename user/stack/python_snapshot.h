// SPDX-License-Identifier: MIT
/* The frames of all of a Python's threads, read from user space. */
#pragma once

#include "base/vec.h"
#include "stack/python_build.h"
#include "stack/python_code.h"
#include "target/memory.h"

struct python_thread {
	uint64_t id; /* its pthread_t */
	VEC(struct python_frame) frames;
	enum walk_end end;
	bool holds_gil;
	const char *name; /* or NULL */
};

/* A zeroed one is empty. */
struct python_snapshot {
	VEC(struct python_thread) threads;
	struct codes codes;
	uint64_t gil; /* its address, or 0 */
	bool gil_is_disabled;
	struct map names;
};

/* It blocks on a wedged target, but touches nothing except its arguments. */
void python_snapshot_take(struct memory *memory, const struct python_build *build,
			  const struct task_identity *process, struct python_snapshot *out);
/* NULL for a thread that Python does not know. */
const struct python_thread *python_snapshot_find(const struct python_snapshot *snapshot,
						 uint64_t thread_pointer);
void python_snapshot_free(struct python_snapshot *snapshot);
