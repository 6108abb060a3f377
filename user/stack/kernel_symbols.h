// SPDX-License-Identifier: MIT
#pragma once

#include "base/buffer.h"
#include "base/vec.h"

struct kernel_symbol {
	char function[256]; /* "" if it has no name */
	const char *module; /* "kernel", or points into @function */
};

/* A zeroed one is ready. */
struct kernel_symbols {
	struct kernel_symbol_bpf *bpf;
	bool is_open;
	/* Without @bpf: the functions of /proc/kallsyms, in order. */
	VEC(struct listed_symbol {
		uint64_t address;
		size_t name;
	}) listed;
	struct buffer names;
};

/* Where naming needs all of /proc/kallsyms, read that now, while no sample waits. */
void kernel_symbols_prepare(struct kernel_symbols *symbols);
void kernel_symbols_find(struct kernel_symbols *symbols, uint64_t address,
			 struct kernel_symbol *out);
void kernel_symbols_free(struct kernel_symbols *symbols);
