// SPDX-License-Identifier: MIT
/* The names that a Python's threading module has for its threads. */
#pragma once

#include "stack/python_build.h"
#include "target/memory.h"

/* Adds a name, which the caller frees, for each pthread_t. */
void python_read_thread_names(struct memory *memory, const struct python_build *build,
			      uint64_t interpreter, struct map *names);
