// SPDX-License-Identifier: MIT
/* Apart from base/util.h, whose allocators have the same names as libiberty's. */
#include "stack/demangle.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <libiberty/demangle.h>

/* The default limit refuses names over 1,024 bytes; ours are bounded, so the recursion is. */
#define OPTIONS (DMGL_ANSI | DMGL_RET_DROP | DMGL_NO_RECURSE_LIMIT)

/* A crafted name can expand without end, so the demangler is cut off from its callback. */
struct output {
	char *text;
	size_t len, size;
	jmp_buf full;
};

static void append(const char *part, size_t len, void *context)
{
	struct output *out = context;
	size_t room = out->size - 1 - out->len, taken = len < room ? len : room;

	memcpy(out->text + out->len, part, taken);
	out->len += taken;
	out->text[out->len] = '\0';
	if (taken < len)
		longjmp(out->full, 1);
}

void demangle(const char *name, char *out, size_t size)
{
	struct output output = { out, 0, size };

	if (setjmp(output.full) || rust_demangle_callback(name, OPTIONS, append, &output))
		return;
	output.len = 0;
	if (!cplus_demangle_v3_callback(name, OPTIONS, append, &output))
		snprintf(out, size, "%s", name);
}
