// SPDX-License-Identifier: MIT
#include "analysis/wait_site.h"

#include "base/util.h"

static bool is_system_library(const struct frame *frame)
{
	static const char *const prefixes[] = { "libc.so",   "libc-", "libpthread",
						"libstdc++", "ld-",   "libgcc_s" };

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (starts_with(path_basename(frame->module), prefixes[i]))
			return true;
	return false;
}

/* Where Python's own ways to wait are written; their caller is what matters. */
static bool is_waiting_machinery(const struct frame *frame)
{
	static const char *const files[] = { "/threading.py", "/queue.py", "/selectors.py",
					     "/multiprocessing/connection.py" };

	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		if (ends_with(frame->file, files[i]))
			return true;
	return false;
}

int wait_site_merit(const struct frame *frame)
{
	if (frame->kind == FRAME_PYTHON)
		return is_waiting_machinery(frame) ? 4 : 5;
	if (frame->kind == FRAME_NATIVE)
		return is_system_library(frame) ? 2 : 3;
	return frame->kind == FRAME_KERNEL;
}

struct wait_site wait_site_of(const struct stack *stack)
{
	struct wait_site site = {};
	int best = 0;

	for (; stack; stack = stack->caller) {
		const struct frame *frame = stack->frame;

		if (wait_site_merit(frame) > best) {
			best = wait_site_merit(frame);
			site.frame = frame;
		}
		/* The C library's entry point, not its innards. */
		if (frame->kind == FRAME_NATIVE && (!site.call || is_system_library(frame)) &&
		    best <= 2 + !site.call)
			site.call = frame;
	}
	return site;
}
