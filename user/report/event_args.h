// SPDX-License-Identifier: MIT
#pragma once

#include "base/util.h"
#include "report/model.h"

/* NULL if it has none by that name. */
static inline const struct event_arg *event_find_arg(const struct event *event, const char *name)
{
	for (size_t i = 0; i < event->nr_args; i++)
		if (streq(event->args[i].name, name))
			return &event->args[i];
	return NULL;
}
