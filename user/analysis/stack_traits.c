// SPDX-License-Identifier: MIT
#include "analysis/stack_traits.h"

static uint32_t site_of(struct intern *sites, const struct frame *frame)
{
	const uint64_t key[] = { map_key(frame->kind, frame->line), (uintptr_t)frame->function,
				 (uintptr_t)frame->module, (uintptr_t)frame->file,
				 *frame->function ? 0 : frame->offset };

	return intern_add(sites, key, sizeof(key)) + 1;
}

static void extend_place(struct stack_traits *traits, const struct stack *stack,
			 const struct frame_traits *frame, struct map *places)
{
	const struct frame_role *role = &frame->role;
	uint64_t key = map_key(traits->place, frame->site);

	/* The interpreter changes its own calls as it warms up, at the same line. */
	if (!role->is_plumbing || !traits->place) {
		if (!map_get(places, key))
			map_set(places, key, places->len + 1);
		traits->place = map_get(places, key);
	}
	traits->place_end = stack;
	if (role->starts_child) {
		traits->origin = CODE_LIBRARY;
		traits->location = NULL;
	}
	if (stack->frame->kind != FRAME_CUT && !role->is_plumbing &&
	    role->origin >= traits->origin) {
		traits->origin = role->origin;
		traits->location = stack;
	}
}

static struct stack_traits derive(const struct traits_table *table, const struct stack *stack,
				  struct map *places)
{
	struct stack_traits traits = *traits_of_stack(table, stack->caller);
	const struct frame_traits *frame = traits_of_frame(table, stack->frame);
	const struct frame_role *role = &frame->role;

	if (stack->frame->kind != FRAME_KERNEL && !traits.comm)
		extend_place(&traits, stack, frame, places);
	if (role->comm > traits.comm && traits.comm != COMM_TEARDOWN) {
		traits.comm = role->comm;
		traits.operation = role->operation;
	}
	traits.never_polls |= role->never_polls;
	traits.serves_job |= role->serves_job;
	traits.frozen |= role->freezes;
	return traits;
}

void traits_compute(struct traits_table *table, const struct catalog *catalog)
{
	struct intern sites = {};
	struct map places = {};

	vec_foreach(frame, &catalog->frames)
		vec_push(&table->frames,
			 (struct frame_traits){ frame_role_of(*frame), site_of(&sites, *frame) });
	/* The catalog lists a stack after its caller. */
	vec_foreach(stack, &catalog->stacks)
		vec_push(&table->stacks, derive(table, *stack, &places));
	intern_free(&sites);
	map_free(&places);
}

void traits_free(struct traits_table *table)
{
	vec_free(&table->frames);
	vec_free(&table->stacks);
}
