// SPDX-License-Identifier: MIT
#pragma once

#include "shared.h"

/* Bucket i holds the waits below RUNQUEUE_FIRST_BOUND_NS << i; the last also holds the rest. */
#define RUNQUEUE_BUCKETS 32
#define RUNQUEUE_FIRST_BOUND_NS 1000

struct runqueue_waits {
	__u64 total_ns, max_ns;
	__u64 buckets[RUNQUEUE_BUCKETS];
};
