// SPDX-License-Identifier: MIT
/* Which frame of a stack names the place where a runtime was called. */
#pragma once

#include "analysis/table.h"
#include "report/model.h"

/* Set @column to where the user's code made a call: its Python line, or else its function. */
void call_site_set(struct table *table, struct row *row, const char *column,
		   const struct stack *stack);
