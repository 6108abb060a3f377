// SPDX-License-Identifier: MIT
#include "collect/perf_copies.h"

#include <sched.h>
#include <time.h>

#define RING_BYTES (1 << 20)
/* The most that fits in a record. */
#define COPY_BYTES 65528
/* perf writes its sample in the same interrupt, just after BPF has sent its record. */
#define SAME_INTERRUPT_NS (80 * NS_PER_US)
#define ARRIVAL_NS (2 * NS_PER_MS)

union copy {
	union perf_record record;
	struct {
		struct perf_event_header header;
		uint32_t pid, tid;
		uint64_t time_ns, room;
		uint8_t stack[]; /* @room bytes, then how many of them hold something */
	};
};

int perf_copies_open(struct perf_copies *copies, struct perf_event_attr clock, fd_list *clocks)
{
	cpu_list cpus = {};

	clock.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_STACK_USER;
	clock.sample_stack_user = COPY_BYTES;
	clock.use_clockid = true;
	clock.clockid = CLOCK_MONOTONIC;

	int err = perf_open_noting_cpus(&clock, clocks, &cpus);

	for (size_t i = 0; !err && i < cpus.len; i++)
		err = perf_ring_open(vec_slot(&copies->rings, cpus.items[i]), clocks->items[i],
				     RING_BYTES);
	vec_free(&cpus);
	return err;
}

void perf_copies_close(struct perf_copies *copies)
{
	vec_foreach(ring, &copies->rings)
		perf_ring_close(ring);
	vec_free(&copies->rings);
}

static void deliver_pages(const union copy *sample, const struct stack_record *record,
			  struct stacks *stacks)
{
	struct stack_page page = { RING_STACK_COPY, record->identity.tid, record->time_ns };
	uint64_t sp = record->user.cursor.registers[REGISTER_SP], size = 0;

	if (sample->room)
		memcpy(&size, sample->stack + sample->room, sizeof(size));
	for (uint64_t done = 0, part; done < size; done += part) {
		size_t offset = (sp + done) % STACK_PAGE_BYTES;

		part = MIN(size - done, STACK_PAGE_BYTES - offset);
		page.address = sp + done - offset;
		memset(page.data, 0, sizeof(page.data));
		memcpy(page.data + offset, sample->stack + done, part);
		stacks_add_page(stacks, &page);
	}
}

/* Drops what is older than the record: samples whose own records were lost. */
static bool take_sample(const struct perf_ring *ring, const struct stack_record *record,
			union copy *sample)
{
	while (perf_ring_peek(ring, sample)) {
		bool is_sample = sample->header.type == PERF_RECORD_SAMPLE;
		bool is_recent = is_sample &&
				 sample->time_ns + SAME_INTERRUPT_NS >= record->time_ns;

		if (is_recent && sample->time_ns > record->time_ns + ARRIVAL_NS / 4)
			return false;
		perf_ring_pop(ring, &sample->header);
		if (is_recent && sample->tid == record->identity.tid)
			return true;
	}
	return false;
}

void perf_copies_deliver(struct perf_copies *copies, const struct stack_record *record,
			 struct stacks *stacks)
{
	if (!record->nr_kernel || record->cpu >= copies->rings.len ||
	    !copies->rings.items[record->cpu].control)
		return;

	AUTO_FREE union copy *sample = xmalloc(sizeof(*sample));
	bool found;

	while (!(found = take_sample(&copies->rings.items[record->cpu], record, sample)) &&
	       clock_now_ns() < record->time_ns + ARRIVAL_NS)
		sched_yield();
	if (found)
		deliver_pages(sample, record, stacks);
}
