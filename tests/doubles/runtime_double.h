// SPDX-License-Identifier: MIT
/* What the doubles of the runtime libraries share. */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

#define PASTE(a, b) a##b
#define NAMED(prefix, name) PASTE(prefix, name)
#define API(name) int NAMED(PREFIX, name)

#define DEVICE_BYTES (1ULL << 36)
#define OUT_OF_MEMORY 2

static inline int work(unsigned int microseconds)
{
	return microseconds ? usleep(microseconds) : 0;
}

static inline int make(void **handle, size_t bytes)
{
	*handle = calloc(1, bytes + 1);
	return 0;
}
