// SPDX-License-Identifier: MIT
/* What each stack of a report says about a hang, worked out once however many threads share it. */
#pragma once

#include "analysis/frame_roles.h"
#include "report/catalog.h"

struct frame_traits {
	struct frame_role role;
	uint32_t site; /* equal for frames that differ only in their address; never 0 */
};

struct stack_traits {
	/*
	 * Equal for stacks that are at the same place in the program: the same calls and lines, not
	 * counting the kernel or what a communication call does inside. 0 has no user frames.
	 */
	uint32_t place;
	const struct stack *place_end; /* the innermost frame that counts for @place */
	const struct stack *location; /* the innermost frame of the most telling origin */
	enum code_origin origin; /* of @location */
	enum comm_kind comm;
	const char *operation;
	bool never_polls, serves_job, frozen;
};

/* A zeroed table is empty. */
struct traits_table {
	VEC(struct frame_traits) frames;
	VEC(struct stack_traits) stacks;
};

void traits_compute(struct traits_table *table, const struct catalog *catalog);
void traits_free(struct traits_table *table);

static inline const struct frame_traits *traits_of_frame(const struct traits_table *table,
							 const struct frame *frame)
{
	return &table->frames.items[frame->index];
}

static inline const struct stack_traits *traits_of_stack(const struct traits_table *table,
							 const struct stack *stack)
{
	static const struct stack_traits empty;

	return stack ? &table->stacks.items[stack->index] : &empty;
}
