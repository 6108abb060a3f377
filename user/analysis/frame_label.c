// SPDX-License-Identifier: MIT
#include "analysis/frame_label.h"

#include <inttypes.h>

const char *frame_module(const struct frame *frame)
{
	return frame->kind == FRAME_PYTHON ? frame->file : path_basename(frame->module);
}

void frame_append_function(struct buffer *out, const struct frame *frame)
{
	if (*frame->function)
		buffer_append(out, frame->function, strlen(frame->function));
	else if (*frame->module && frame->offset)
		buffer_printf(out, "%s+0x%" PRIx64, path_basename(frame->module), frame->offset);
	else
		buffer_printf(out, "%s",
			      *frame->module ? path_basename(frame->module) : "[unknown]");
}

void frame_append_label(struct buffer *out, const struct frame *frame)
{
	frame_append_function(out, frame);
	if (frame->kind == FRAME_PYTHON)
		buffer_printf(out, " (%s:%u)", frame->file, frame->line);
	else if (frame->kind == FRAME_KERNEL)
		buffer_printf(out, "_[k]");
}
