// SPDX-License-Identifier: MIT
/* Which dumped processes are the ranks of the job. Their environments only claim it. */
#pragma once

#include "analysis/snapshot.h"

/* Set each process's ranks, which are then distinct, and the snapshot's counts of them. */
void job_ranks_assign(struct snapshot *snapshot);
