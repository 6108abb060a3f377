// SPDX-License-Identifier: MIT
/* How long to wait for a target's files, and which places have stopped answering. */
#pragma once

#include "base/map.h"

/* A zeroed one is that of a run. */
struct patience {
	uint64_t deadline_ns; /* of a dump; 0 in a run, which allows each wait a while */
	struct map stalled_until_ns; /* by place */
};

/* A place is a device number, or this: debug files lie on mounts that we do not know. */
#define PLACE_OF_DEBUG_FILES UINT64_C(0xffffffffffff)

/* For one short wait. */
uint64_t patience_deadline(const struct patience *patience);
/*
 * As deadline_call(). A run waits longer for work that keeps moving. After a timeout, the calls
 * for @place fail at once for a while.
 */
int patience_call(struct patience *patience, uint64_t place, int (*work)(void *job), void *job,
		  size_t size);
/* The same, for closing a file, which a dump hardly waits for. */
void patience_close(struct patience *patience, uint64_t place, int (*work)(void *job), void *job,
		    size_t size);
bool patience_is_lost(const struct patience *patience, uint64_t place);
void patience_free(struct patience *patience);
