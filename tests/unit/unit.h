// SPDX-License-Identifier: MIT
/* cmocka, with the headers that it needs first. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/util.h"

/* SplitMix64: the same numbers from the same seed everywhere. */
static inline uint64_t seeded_next(uint64_t *state)
{
	uint64_t value = *state += 0x9e3779b97f4a7c15ULL;

	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9ULL;
	value = (value ^ value >> 27) * 0x94d049bb133111ebULL;
	return value ^ value >> 31;
}

static inline uint64_t seeded_below(uint64_t *state, uint64_t limit)
{
	return seeded_next(state) % limit;
}

/* Of any length in bits, up to @bits, with short ones as likely as long ones. */
static inline uint64_t seeded_bits(uint64_t *state, unsigned int bits)
{
	uint64_t shift = 64 - bits + seeded_below(state, bits);

	return seeded_next(state) >> shift;
}
