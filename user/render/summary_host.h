// SPDX-License-Identifier: MIT
#pragma once

#include "analysis/table.h"
#include "base/buffer.h"

/* Append the summary's few lines on the state of the host, none longer than @width. */
void summarize_host(const struct tables *tables, size_t width, struct buffer *out);
