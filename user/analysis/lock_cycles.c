// SPDX-License-Identifier: MIT
#include "analysis/lock_cycles.h"

#include "base/clock.h"

/* Asleep for this long, a thread was waiting already when the others were read. */
#define CERTAIN_NS (500 * NS_PER_MS)

static bool stays_put(const struct dumped_thread *thread)
{
	const struct look *look = thread->look, *earlier = look->earlier;

	/* A wait for the GIL wakes every 5 ms; its holder's wait decides. */
	if (!look->owner_tid || look_blocked_ns(look) >= CERTAIN_NS)
		return true;
	return earlier && earlier->owner_tid == look->owner_tid &&
	       earlier->switches == look->switches;
}

/* False if the cycle through @member is not certain. */
static bool add_cycle(const struct snapshot *snapshot, const struct dumped_thread *member,
		      lock_cycles *out)
{
	const struct dumped_thread *first = member, *at = member;
	lock_cycle cycle = {};

	do {
		if (!stays_put(at))
			return false;
		first = at->index < first->index ? at : first;
		at = snapshot_blocker(snapshot, at);
	} while (at != member);
	for (at = first; !cycle.len || at != first; at = snapshot_blocker(snapshot, at))
		vec_push(&cycle, at);
	vec_push(out, cycle);
	return true;
}

bool lock_cycles_find(const struct snapshot *snapshot, lock_cycles *out)
{
	/* A thread waits for at most one other, so each is walked over once. */
	AUTO_FREE uint32_t *walk_of = xcalloc(snapshot->threads.len + 1, sizeof(*walk_of));
	bool uncertain = false;

	for (uint32_t walk = 1; walk <= snapshot->threads.len; walk++) {
		const struct dumped_thread *at = snapshot->threads.items[walk - 1];

		for (; at && !walk_of[at->index]; at = snapshot_blocker(snapshot, at))
			walk_of[at->index] = walk;
		if (at && walk_of[at->index] == walk)
			uncertain |= !add_cycle(snapshot, at, out);
	}
	return uncertain;
}

void lock_cycles_free(lock_cycles *cycles)
{
	vec_foreach(cycle, cycles)
		vec_free(cycle);
	vec_free(cycles);
}
