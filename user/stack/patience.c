// SPDX-License-Identifier: MIT
#include "stack/patience.h"

#include "base/clock.h"
#include "base/deadline.h"

#define WAIT_IN_A_RUN_NS NS_PER_S
/* The symbols of a large library can take seconds to come over a network. */
#define SLOW_WAIT_IN_A_RUN_NS (10 * NS_PER_S)
#define CLOSE_WAIT_IN_A_DUMP_NS (50 * NS_PER_MS)
#define STALL_MEMORY_NS (30 * NS_PER_S)

uint64_t patience_deadline(const struct patience *patience)
{
	return patience->deadline_ns ? deadline_share(patience->deadline_ns) :
				       clock_now_ns() + WAIT_IN_A_RUN_NS;
}

bool patience_is_lost(const struct patience *patience, uint64_t place)
{
	return map_get(&patience->stalled_until_ns, place) > clock_now_ns();
}

static int call(struct patience *patience, uint64_t place, int (*work)(void *job), void *job,
		size_t size, uint64_t deadline_in_a_dump_ns)
{
	if (patience_is_lost(patience, place))
		return -ETIMEDOUT;

	int result = patience->deadline_ns ?
			     deadline_call_on(SUBJECT_DEVICE(place), work, job, size,
					      deadline_in_a_dump_ns) :
			     deadline_call_while_alive(SUBJECT_DEVICE(place), work, job, size,
						       clock_now_ns() + SLOW_WAIT_IN_A_RUN_NS,
						       WAIT_IN_A_RUN_NS);

	if (result == -ETIMEDOUT)
		map_set(&patience->stalled_until_ns, place, clock_now_ns() + STALL_MEMORY_NS);
	return result;
}

int patience_call(struct patience *patience, uint64_t place, int (*work)(void *job), void *job,
		  size_t size)
{
	return call(patience, place, work, job, size, patience_deadline(patience));
}

void patience_close(struct patience *patience, uint64_t place, int (*work)(void *job), void *job,
		    size_t size)
{
	call(patience, place, work, job, size, clock_now_ns() + CLOSE_WAIT_IN_A_DUMP_NS);
}

void patience_free(struct patience *patience)
{
	map_free(&patience->stalled_until_ns);
}
