// SPDX-License-Identifier: MIT
#pragma once

#include "base/util.h"

struct kernel_symbol {
	char function[256]; /* "" if it has no name */
	const char *module; /* "kernel", or points into @function */
};

/* A zeroed one is ready. */
struct kernel_symbols {
	struct kernel_symbol_bpf *bpf;
	bool failed;
};

void kernel_symbols_find(struct kernel_symbols *symbols, uint64_t address,
			 struct kernel_symbol *out);
void kernel_symbols_free(struct kernel_symbols *symbols);
