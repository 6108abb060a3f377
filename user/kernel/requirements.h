// SPDX-License-Identifier: MIT
/* What xsys needs before it can collect anything. */
#pragma once

#include "base/util.h"

struct requirement {
	const char *name;
	bool (*is_met)(void);
	const char *met, *unmet, *remedy;
};

/* Ends with a zeroed entry. */
extern const struct requirement requirements[];
