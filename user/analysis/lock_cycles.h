// SPDX-License-Identifier: MIT
/* Threads that wait for each other's mutexes, or for the GIL, in a circle. */
#pragma once

#include "analysis/snapshot.h"

/* Each thread waits for the next, and the last for the first, which has the lowest index. */
typedef VEC(const struct dumped_thread *) lock_cycle;
typedef VEC(lock_cycle) lock_cycles;

/* Returns whether there is also a cycle too young to tell from threads read at different times. */
bool lock_cycles_find(const struct snapshot *snapshot, lock_cycles *out);
void lock_cycles_free(lock_cycles *cycles);
