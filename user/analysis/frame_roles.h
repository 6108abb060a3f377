// SPDX-License-Identifier: MIT
/* What a frame means for a hang: communication, the user's own code, or plumbing. */
#pragma once

#include "base/util.h"
#include "report/model.h"

/* Where a thread has several, the larger tells more. */
enum comm_kind {
	COMM_NONE,
	COMM_DEVICE, /* it waits for an accelerator, which is where NCCL and HCCL wait */
	COMM_TEARDOWN, /* it is leaving the job */
	COMM_WAIT, /* for some operation */
	COMM_OPERATION, /* a named one */
};

/* How well a frame answers "where is it?". */
enum code_origin {
	CODE_LIBRARY,
	CODE_PYTHON_STANDARD,
	CODE_PYTHON_PACKAGE,
	CODE_USER_NATIVE,
	CODE_USER_PYTHON,
};

struct frame_role {
	enum comm_kind comm;
	const char *operation; /* with @comm: what to call it */
	enum code_origin origin;
	bool never_polls; /* a thread that wakes under this frame has made progress */
	bool serves_job; /* only a member of a parallel job has such a frame */
	bool starts_child; /* its callers belong to the parent that forked */
	bool freezes; /* a cgroup freezer holds the thread */
	bool is_interpreter;
	bool is_plumbing; /* it tells people nothing */
};

struct frame_role frame_role_of(const struct frame *frame);

static inline bool is_user_code(enum code_origin origin)
{
	return origin >= CODE_USER_NATIVE;
}
