// SPDX-License-Identifier: MIT
/* What a frame is called wherever people read it. */
#pragma once

#include "base/buffer.h"
#include "report/model.h"

/* Append the function's name, or "libfoo.so+0x1a2b" where there is no symbol. */
void frame_append_function(struct buffer *out, const struct frame *frame);
/* The same, but "function (file:line)" for Python, and with "_[k]" after a kernel function. */
void frame_append_label(struct buffer *out, const struct frame *frame);
/* A library's file name without its directory, or a Python frame's source file. */
const char *frame_module(const struct frame *frame);
