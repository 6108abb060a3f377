// SPDX-License-Identifier: MIT
#include "target/sideband.h"

#include <sys/sysmacros.h>
#include <time.h>

#include "base/buffer.h"
#include "kernel/perf_ring.h"

#define RING_BYTES (256 << 10)

struct queued {
	struct sideband_event event;
	size_t order, path_at;
};

struct sideband {
	fd_list fds;
	VEC(struct perf_ring) rings;
	VEC(struct queued) queue;
	struct buffer paths;
};

/* Each record ends with its time. */
union record {
	struct perf_event_header header;
	struct {
		struct perf_event_header header;
		uint32_t pid, tid;
		uint64_t start, size, offset;
		uint32_t major, minor;
		uint64_t inode, generation;
		uint32_t protection, flags;
		char path[];
	} map;
	struct {
		struct perf_event_header header;
		uint32_t pid, parent_pid, tid;
	} task;
	char bytes[sizeof(union perf_record)];
};

int sideband_open(struct sideband **out)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TIME,
		.sample_id_all = true,
		.mmap = true,
		.mmap2 = true,
		.comm = true,
		.comm_exec = true,
		.task = true,
		.use_clockid = true,
		.clockid = CLOCK_MONOTONIC,
		.watermark = true,
		.wakeup_watermark = 1,
	};
	struct sideband *sideband = xcalloc(1, sizeof(*sideband));
	int err = perf_open_on_cpus(&attr, &sideband->fds);

	vec_foreach(fd, &sideband->fds)
		err = err   ?:
			      perf_ring_open(vec_slot(&sideband->rings, sideband->rings.len), *fd,
					     RING_BYTES);
	if (err)
		sideband_close(sideband);
	else
		*out = sideband;
	return err;
}

void sideband_close(struct sideband *sideband)
{
	if (!sideband)
		return;
	vec_foreach(ring, &sideband->rings)
		perf_ring_close(ring);
	fd_list_close(&sideband->fds);
	vec_free(&sideband->rings);
	vec_free(&sideband->queue);
	buffer_free(&sideband->paths);
	free(sideband);
}

const fd_list *sideband_fds(const struct sideband *sideband)
{
	return &sideband->fds;
}

/* False for a record that is of no use. A pid out of view reads as 0. */
static bool parse(const union record *record, struct sideband_event *event)
{
	event->pid = record->task.pid;
	switch (record->header.type) {
	case PERF_RECORD_MMAP2:
		event->kind = SIDEBAND_MAP;
		event->mapping = (struct mapping_source){
			record->map.start,  record->map.start + record->map.size,
			record->map.offset, makedev(record->map.major, record->map.minor),
			record->map.inode,  record->map.path,
		};
		return event->pid;
	case PERF_RECORD_COMM:
		event->kind = SIDEBAND_EXEC;
		return event->pid && (record->header.misc & PERF_RECORD_MISC_COMM_EXEC);
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		event->kind = record->header.type == PERF_RECORD_FORK ? SIDEBAND_FORK :
									SIDEBAND_EXIT;
		event->parent_pid = record->task.parent_pid;
		return event->pid && event->pid == record->task.tid;
	default:
		event->kind = SIDEBAND_LOST;
		return record->header.type == PERF_RECORD_LOST;
	}
}

/* Later events wait, since another CPU may have had earlier ones after we looked there. */
static void read_ring(struct sideband *sideband, const struct perf_ring *ring, uint64_t until_ns)
{
	union record record;

	for (; perf_ring_peek(ring, &record); perf_ring_pop(ring, &record.header)) {
		struct queued queued = { .order = sideband->queue.len,
					 .path_at = sideband->paths.len };
		uint64_t *time_ns = &queued.event.time_ns;

		memcpy(time_ns, record.bytes + record.header.size - sizeof(*time_ns),
		       sizeof(*time_ns));
		if (*time_ns > until_ns)
			break;
		if (!parse(&record, &queued.event))
			continue;
		buffer_printf(&sideband->paths, "%s%c", queued.event.mapping.path ?: "", '\0');
		vec_push(&sideband->queue, queued);
	}
}

static int compare_times(const void *left, const void *right)
{
	const struct queued *a = left, *b = right;

	return COMPARE(a->event.time_ns, b->event.time_ns) ?: COMPARE(a->order, b->order);
}

void sideband_drain(struct sideband *sideband, uint64_t until_ns,
		    void (*handle)(void *context, const struct sideband_event *event),
		    void *context)
{
	vec_foreach(ring, &sideband->rings)
		read_ring(sideband, ring, until_ns);
	vec_sort(&sideband->queue, compare_times);
	vec_foreach(queued, &sideband->queue) {
		queued->event.mapping.path = sideband->paths.data + queued->path_at;
		handle(context, &queued->event);
	}
	sideband->queue.len = 0;
	buffer_clear(&sideband->paths);
}
