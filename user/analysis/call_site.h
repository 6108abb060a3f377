// SPDX-License-Identifier: MIT
/* What the tables of runtime calls need to know of an event. */
#pragma once

#include "analysis/table.h"
#include "report/model.h"

/* NULL if it has none by that name. */
const struct event_arg *event_find_arg(const struct event *event, const char *name);
/* Set @column to where the user's code made a call: its Python line, or else its function. */
void call_site_set(struct table *table, struct row *row, const char *column,
		   const struct stack *stack);
