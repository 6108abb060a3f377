// SPDX-License-Identifier: MIT
/* libFuzzer's interface, which has no C header. */
#pragma once

#include <sys/mman.h>

#include "base/file.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned int seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

/* A file in memory, positioned at its start. */
static inline int fuzz_file(const void *data, size_t size)
{
	int fd = memfd_create("input", MFD_CLOEXEC);

	if (file_write_all(fd, data, size) || lseek(fd, 0, SEEK_SET))
		abort();
	return fd;
}
