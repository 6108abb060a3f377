// SPDX-License-Identifier: MIT
/* The signals that share one dump: who sent each, where it arrived, and whom it killed. */
#pragma once

#include <jansson.h>

#include "base/intern.h"
#include "base/units.h"
#include "report/writer.h"
#include "signals.h"

struct hit {
	struct signal_record record;
	struct process process; /* a copy, since it may be forgotten before the dump */
	bool has_died;
};

struct delivery {
	struct task_identity identity;
	uint64_t time_ns;
	struct signal_delivery how;
	size_t first_frame, nr_frames;
	bool is_claimed;
};

/* Zeroed, it is empty. */
struct signal_window {
	VEC(struct hit) hits;
	VEC(struct delivery) deliveries;
	VEC(struct frame) frames;
	struct intern strings;
	uint64_t count; /* also of those beyond the limit of @hits */
};

struct formatted signal_name(int signal);
struct formatted signal_address(uint64_t address);
const char *signal_sender(const struct signal_record *record);

void signal_window_add(struct signal_window *window, const struct signal_record *record,
		       const struct process *process);
/* Keeps a copy of @stack, which is one of @report. An empty window ignores it. */
void signal_window_deliver(struct signal_window *window, struct delivery delivery,
			   struct report_writer *report, uint32_t stack);
void signal_window_clear(struct signal_window *window);

/* For the trigger of a window that is not empty. The caller owns both. */
char *signal_window_reason(const struct signal_window *window);
json_t *signal_window_details(struct signal_window *window);

/* Settle which receivers have died, and add them to @pids. */
void signal_window_find_dead(struct signal_window *window, struct map *pids);
/* Those enter a dump with the stacks that they died with. */
void signal_window_write_dead(const struct signal_window *window, struct report_writer *writer);
