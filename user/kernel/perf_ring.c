// SPDX-License-Identifier: MIT
#include "kernel/perf_ring.h"

#include <sys/mman.h>

int perf_ring_open(struct perf_ring *ring, int fd, size_t bytes)
{
	void *control =
		mmap(NULL, bytes + getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (control == MAP_FAILED)
		return -errno;
	*ring = (struct perf_ring){ control, bytes };
	return 0;
}

void perf_ring_close(struct perf_ring *ring)
{
	if (ring->control)
		munmap(ring->control, ring->bytes + getpagesize());
}

static void copy_out(const struct perf_ring *ring, void *out, size_t size)
{
	const char *data = (const char *)ring->control + getpagesize();
	size_t offset = ring->control->data_tail % ring->bytes;
	size_t first = MIN(size, ring->bytes - offset);

	memcpy(out, data + offset, first);
	memcpy((char *)out + first, data, size - first);
}

bool perf_ring_peek(const struct perf_ring *ring, void *record)
{
	struct perf_event_header header;

	if (__atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE) ==
	    ring->control->data_tail)
		return false;
	copy_out(ring, &header, sizeof(header));
	copy_out(ring, record, header.size);
	return true;
}

void perf_ring_pop(const struct perf_ring *ring, const struct perf_event_header *header)
{
	__atomic_store_n(&ring->control->data_tail, ring->control->data_tail + header->size,
			 __ATOMIC_RELEASE);
}
