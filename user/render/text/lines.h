// SPDX-License-Identifier: MIT
/* Lines for a terminal, built a piece at a time: styled, indented, wrapped, and harmless. */
#pragma once

#include "base/buffer.h"

#define BOLD "\033[1m"
#define DIM "\033[2m"
#define RED "\033[1;31m"
#define YELLOW "\033[33m"

/* The least that a line's text gets, however narrow the terminal or deep the indent. */
#define MIN_ROOM 40

struct lines {
	FILE *out; /* NULL only counts them */
	bool colour;
	size_t width, count;
	struct buffer line, indent;
};

struct lines lines_of(FILE *out);
void lines_free(struct lines *lines);

#define lines_put(lines, ...) buffer_printf(&(lines)->line, __VA_ARGS__)
/* Print what was put, after the indent. @style may be NULL. */
void lines_end(struct lines *lines, const char *style);
/* The same after @indent, on as many lines as it needs. Something must have been put. */
void lines_end_wrapped(struct lines *lines, const char *indent, const char *style);
/* Keep @keep bytes of the indent, and add @more. */
void lines_indent(struct lines *lines, size_t keep, const char *more);
