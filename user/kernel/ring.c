// SPDX-License-Identifier: MIT
#include "kernel/ring.h"

#include "base/clock.h"

#define MAX_DRAIN_NS (100 * NS_PER_MS)
#define RECORDS_PER_CLOCK_CHECK 64

struct ring {
	struct ring_buffer *buffer;
	struct {
		ring_handler *handler;
		void *context;
	} subscribers[NR_RING_RECORDS];
	uint64_t records, deadline_ns;
	bool is_paused;
};

struct ring *ring_new(void)
{
	return xcalloc(1, sizeof(struct ring));
}

static int dispatch(void *context, void *record, size_t size)
{
	struct ring *ring = context;
	uint32_t type = *(const uint32_t *)record;

	if (type < NR_RING_RECORDS && ring->subscribers[type].handler)
		ring->subscribers[type].handler(ring->subscribers[type].context, record, size);
	if (ring->is_paused)
		return -EINTR;
	if (++ring->records % RECORDS_PER_CLOCK_CHECK == 0 && clock_now_ns() > ring->deadline_ns)
		return -ETIMEDOUT;
	return 0;
}

int ring_attach(struct ring *ring, const struct programs *programs)
{
	int fd = programs_map(programs, "shared_ring");

	if (fd < 0)
		return fd;
	ring->buffer = ring_buffer__new(fd, dispatch, ring, NULL);
	return ring->buffer ? 0 : -errno;
}

void ring_free(struct ring *ring)
{
	if (ring)
		ring_buffer__free(ring->buffer);
	free(ring);
}

void ring_subscribe(struct ring *ring, enum ring_record type, ring_handler *handler, void *context)
{
	ring->subscribers[type].handler = handler;
	ring->subscribers[type].context = context;
}

int ring_fd(const struct ring *ring)
{
	return ring_buffer__epoll_fd(ring->buffer);
}

bool ring_drain(struct ring *ring)
{
	ring->deadline_ns = clock_now_ns() + MAX_DRAIN_NS;
	return !ring->buffer || ring->is_paused || ring_buffer__consume(ring->buffer) >= 0;
}

void ring_pause(struct ring *ring, bool is_paused)
{
	ring->is_paused = is_paused;
}
