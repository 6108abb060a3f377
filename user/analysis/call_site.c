// SPDX-License-Identifier: MIT
#include "analysis/call_site.h"

#include "analysis/frame_label.h"
#include "runtime/file_names.h"

const struct event_arg *event_find_arg(const struct event *event, const char *name)
{
	for (size_t i = 0; i < event->nr_args; i++)
		if (streq(event->args[i].name, name))
			return &event->args[i];
	return NULL;
}

/* The innermost frame of the highest worth is the site. */
static int worth(const struct frame *frame)
{
	if (frame->kind == FRAME_PYTHON)
		return strstr(frame->file, "-packages/") || strstr(frame->file, "/lib/python") ? 2 :
												 3;
	return frame->kind == FRAME_NATIVE && !runtime_has_file(path_basename(frame->module));
}

void call_site_set(struct table *table, struct row *row, const char *column,
		   const struct stack *stack)
{
	AUTO_BUFFER struct buffer label = {};
	const struct frame *site = NULL;
	int best = 0;

	for (; stack; stack = stack->caller) {
		int candidate = worth(stack->frame);

		if (candidate > best) {
			best = candidate;
			site = stack->frame;
		}
	}
	if (site)
		frame_append_label(&label, site);
	table_set(table, row, column, cell_text(label.data));
}
