// SPDX-License-Identifier: MIT
/* The stacks of threads that are off the CPU, read from outside by their saved registers. */
#pragma once

#include "collect/stacks.h"
#include "stack/python_snapshot.h"
#include "threads.h"

/* What one visit to a process's memory has fetched. */
struct reading {
	const struct space *space;
	const struct python_build *build; /* NULL unless it is a Python */
	struct memory memory; /* goes on fetching, under the deadline */
	struct python_snapshot python;
	int error; /* why stacks will be incomplete */
	const char *failed_to_read;
};

/*
 * Fetch the stacks of @count @threads of one process at once. It does not wait for long. With
 * @has_map, the memory map was read just now, which costs more than all the rest.
 */
void reading_take(struct stacks *stacks, const struct thread_record *const *threads, size_t count,
		  bool has_map, struct reading *out);
/* The id, in the report, of one of their stacks. */
uint32_t reading_resolve(struct stacks *stacks, struct reading *reading,
			 const struct thread_record *thread);
void reading_free(struct reading *reading);
