// SPDX-License-Identifier: MIT
/* How long the targets' threads waited for a CPU, as a histogram. */
#include "runqueue.h"

#include <inttypes.h>

#include "collect/host/procfile.h"
#include "runqueue.skel.h"

#define SOURCE "run-queue latency"

static const struct metric bucket_metric = { "runqueue_histogram", "waits", .label = "below_ns" };
static const struct metric total_metric = { "runqueue", "wait_s", .decimals = 9 };
static const struct metric max_metric = { "runqueue", "max_ns", METRIC_PEAK };

struct runqueue {
	struct runqueue_bpf *bpf;
	struct runqueue_waits *per_cpu;
	int nr_cpus;
	uint64_t period_ns, read_ns;
	char bounds[RUNQUEUE_BUCKETS][24];
};

static void runqueue_tick(void *state, struct session *session)
{
	struct runqueue *runqueue = state;
	struct runqueue_waits sum = {};

	if (!session_is_due(session, &runqueue->read_ns, runqueue->period_ns) ||
	    bpf_map_lookup_elem(bpf_map__fd(runqueue->bpf->maps.waits), &(uint32_t){ 0 },
				runqueue->per_cpu))
		return;
	for (int cpu = 0; cpu < runqueue->nr_cpus; cpu++) {
		for (int i = 0; i < RUNQUEUE_BUCKETS; i++)
			sum.buckets[i] += runqueue->per_cpu[cpu].buckets[i];
		sum.total_ns += runqueue->per_cpu[cpu].total_ns;
		sum.max_ns = MAX(sum.max_ns, runqueue->per_cpu[cpu].max_ns);
	}
	for (int i = 0; i < RUNQUEUE_BUCKETS; i++)
		counters_sparse_total(session->counters,
				      host_key(&bucket_metric, runqueue->bounds[i]),
				      sum.buckets[i]);
	counters_total(session->counters, host_key(&total_metric, NULL), sum.total_ns);
	if (sum.max_ns)
		counters_set(session->counters, host_key(&max_metric, NULL), (int64_t)sum.max_ns);
}

static uint32_t runqueue_open(void *state, struct session *session)
{
	struct runqueue *runqueue = state;

	if (access("/proc/self/schedstat", F_OK))
		return session_unavailable(session, SOURCE, "the kernel needs CONFIG_SCHED_INFO");
	runqueue->bpf = PROGRAMS_OPEN(&session->programs, runqueue);

	int err = runqueue->bpf ? programs_load(&session->programs, runqueue->bpf->skeleton) :
				  -errno;

	if (err)
		return session_cannot_load(session, SOURCE, err);
	runqueue->nr_cpus = libbpf_num_possible_cpus();
	runqueue->per_cpu = xcalloc(runqueue->nr_cpus, sizeof(*runqueue->per_cpu));
	runqueue->period_ns = period_for_cpus(OFTEN_NS);
	for (int i = 0; i < RUNQUEUE_BUCKETS; i++)
		snprintf(runqueue->bounds[i], sizeof(runqueue->bounds[i]), "%" PRIu64,
			 (uint64_t)RUNQUEUE_FIRST_BOUND_NS << i);
	return TYPE_BIT(COLLECT_OS);
}

static int runqueue_start(void *state, struct session *session)
{
	runqueue_tick(state, session);
	return runqueue_bpf__attach(((struct runqueue *)state)->bpf);
}

static void runqueue_close(void *state)
{
	struct runqueue *runqueue = state;

	runqueue_bpf__destroy(runqueue->bpf);
	free(runqueue->per_cpu);
}

const struct collector host_runqueue_collector = {
	.name = SOURCE,
	.types = TYPE_BIT(COLLECT_OS),
	.state_size = sizeof(struct runqueue),
	.open = runqueue_open,
	.start = runqueue_start,
	.tick = runqueue_tick,
	.close = runqueue_close,
};
