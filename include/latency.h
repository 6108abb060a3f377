// SPDX-License-Identifier: MIT
/* Histograms of durations: four buckets to each doubling, from 128 ns to over four minutes. */
#pragma once

#include "shared.h"

#define NR_LATENCY_BUCKETS 128
#define LATENCY_UNIT_SHIFT 5

/* Without branches, each of which would double the verifier's work. */
static inline __u32 latency_bucket(__u64 ns)
{
	__u64 units = ns >> LATENCY_UNIT_SHIFT, doublings = 0;

	for (int step = 32; step; step /= 2) {
		__u64 is_above = (0 - (units >> (step + 2))) >> 63;

		units >>= is_above * step;
		doublings += is_above * step;
	}
	units += doublings * 4;
	return units < NR_LATENCY_BUCKETS ? units : NR_LATENCY_BUCKETS - 1;
}

/* The least duration in @bucket; that of the next is its limit. */
static inline __u64 latency_floor_ns(__u32 bucket)
{
	__u64 units = bucket < 4 ? bucket : (4ULL + bucket % 4) << (bucket / 4 - 1);

	return units << LATENCY_UNIT_SHIFT;
}
