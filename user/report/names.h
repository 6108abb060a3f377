// SPDX-License-Identifier: MIT
/* What the model's kinds are called in tables and exports. */
#pragma once

#include "report/model.h"

static inline const char *frame_kind_name(enum frame_kind kind)
{
	return (const char *const[]){ "native", "kernel", "python", "cut" }[kind];
}

static inline const char *metric_kind_name(enum metric_kind kind)
{
	return (const char *const[]){ "increase", "level", "peak" }[kind];
}

static inline const char *wait_kind_name(enum wait_kind kind)
{
	return (const char *const[WAIT_KINDS]){ "sleep", "uninterruptible", "gil",
						"preempted" }[kind];
}
