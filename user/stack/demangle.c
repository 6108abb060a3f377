// SPDX-License-Identifier: MIT
/* Apart from base/util.h, whose allocators have the same names as libiberty's. */
#include "stack/demangle.h"

#include <setjmp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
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

/* The length of the identifier that follows the digits at *@at, which it moves past those. */
static size_t identifier_at(const char **at)
{
	char *name;
	size_t len = strtoul(*at, &name, 10);

	*at = name;
	return len > 1 && strnlen(name, len) == len && *name != '_' ? len : 0;
}

/* libiberty gives up on some of PyTorch's nested lambdas; their identifiers still say a lot. */
static void outline(const char *name, struct output *out)
{
	const char *at = name + strspn(name, "_ZNK");
	bool is_leading = true;

	while (*at) {
		size_t len = *at >= '1' && *at <= '9' ? identifier_at(&at) : 0;

		if (len && out->len)
			append(is_leading ? "::" : " ", is_leading ? 2 : 1, out);
		if (!len && is_leading)
			append("<...", 4, out);
		is_leading &= len > 0;
		append(at, len, out);
		at += len ?: !!*at;
	}
	append(">", !is_leading, out);
}

void demangle(const char *name, char *out, size_t size)
{
	struct output output = { out, 0, size };

	if (setjmp(output.full) || rust_demangle_callback(name, OPTIONS, append, &output))
		return;
	output.len = 0;
	if (cplus_demangle_v3_callback(name, OPTIONS, append, &output))
		return;
	output.len = 0;
	if (strncmp(name, "_ZN", 3) == 0)
		outline(name, &output);
	else
		snprintf(out, size, "%s", name);
}
