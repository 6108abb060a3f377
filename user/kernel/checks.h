// SPDX-License-Identifier: MIT
/* What this host lets xsys do, found by trying it. */
#pragma once

#include "base/vec.h"

enum check_status {
	CHECK_OK,
	CHECK_FALLBACK, /* another path is in use */
	CHECK_PARTIAL,
	CHECK_UNAVAILABLE,
	CHECK_UNTRIED, /* it needs something that is unavailable */
};

struct check {
	char *name, *detail;
	enum check_status status;
	const char *lost, *remedy; /* NULL if there is nothing to mend */
};

typedef VEC(struct check) check_list;

/* Append the checks of the kernel. Returns whether BPF is usable at all. */
bool checks_run(check_list *checks);
void checks_free(check_list *checks);
