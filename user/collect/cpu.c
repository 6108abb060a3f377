// SPDX-License-Identifier: MIT
/* -r=cpu: stack samples from a clock on every CPU. */
#include <sys/ioctl.h>

#include "collect/collector.h"
#include "collect/perf_copies.h"
#include "cpu.skel.h"

struct cpu {
	struct session *session;
	struct cpu_bpf *bpf;
	fd_list clocks;
	struct perf_copies copies;
	uint64_t period_ns, counted_ns, unwound_in_kernel;
};

static void on_sample(void *context, const void *data, size_t size)
{
	const struct stack_record *record = data;
	struct cpu *cpu = context;
	struct session *session = cpu->session;

	perf_copies_deliver(&cpu->copies, record, session->stacks);

	uint32_t stack = stacks_resolve(session->stacks, record);
	struct thread thread = processes_thread(session->processes, &record->identity);
	struct sample sample = { record->time_ns, cpu->period_ns, &thread, .cpu = record->cpu };

	cpu->unwound_in_kernel += record->native_end == WALK_ROOT;
	report_write_sample(session->report, &sample, stack);
}

static uint32_t cpu_open(void *state, struct session *session)
{
	struct cpu *cpu = state;
	bool perf_copies = session->programs.scope.user_reads_take_lock;
	struct perf_event_attr clock = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = NS_PER_S / session->settings->sampling_hz,
		.disabled = true,
		.exclude_idle = true,
	};

	cpu->session = session;
	cpu->period_ns = clock.sample_period;
	cpu->bpf = PROGRAMS_OPEN(&session->programs, cpu);

	int err = cpu->bpf ? programs_load(&session->programs, cpu->bpf->skeleton) : -errno;

	if (err)
		return session_cannot_load(session, "stack sampling", err);
	err = perf_copies ? perf_copies_open(&cpu->copies, clock, &cpu->clocks) :
			    perf_open_on_cpus(&clock, &cpu->clocks);
	err = err ?: session_use_stacks(session);
	if (err)
		return session_unavailable(session, "stack sampling",
					   "cannot open perf events (%s); see 'xsys status'",
					   strerror(-err));
	if (perf_copies)
		session_unavailable(session, "Python frames of samples in the kernel",
				    "reading them there could freeze this kernel, so perf copies "
				    "those stacks; boot Linux 6.1.37, or 6.4 or later");
	ring_subscribe(session->ring, RING_SAMPLE, on_sample, cpu);
	return TYPE_BIT(COLLECT_CPU);
}

static int cpu_start(void *state, struct session *session)
{
	struct cpu *cpu = state;
	int err = 0;

	vec_foreach(clock, &cpu->clocks)
		err = err ?: perf_run_program(*clock, bpf_program__fd(cpu->bpf->progs.on_clock));
	return err;
}

static void cpu_tick(void *state, struct session *session)
{
	static const struct metric in_kernel = { "health", "samples_unwound_in_kernel" };
	struct cpu *cpu = state;
	uint64_t previous_ns = cpu->counted_ns ?: session->start_ns;

	if (!session_is_due(session, &cpu->counted_ns, NS_PER_S))
		return;
	counters_add(session->counters, (struct counter_key){ &in_kernel }, cpu->unwound_in_kernel,
		     cpu->counted_ns - previous_ns);
	cpu->unwound_in_kernel = 0;
}

static void cpu_stop(void *state, struct session *session)
{
	struct cpu *cpu = state;

	vec_foreach(clock, &cpu->clocks)
		ioctl(*clock, PERF_EVENT_IOC_DISABLE, 0);
}

static void cpu_close(void *state)
{
	struct cpu *cpu = state;

	fd_list_close(&cpu->clocks);
	perf_copies_close(&cpu->copies);
	cpu_bpf__destroy(cpu->bpf);
}

const struct collector cpu_collector = {
	.name = "stack samples",
	.types = TYPE_BIT(COLLECT_CPU),
	.state_size = sizeof(struct cpu),
	.open = cpu_open,
	.start = cpu_start,
	.tick = cpu_tick,
	.stop = cpu_stop,
	.close = cpu_close,
};
