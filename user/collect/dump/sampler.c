// SPDX-License-Identifier: MIT
#include "collect/dump/sampler.h"

#include <poll.h>

#include "cpu.skel.h"

/* Of the thread's own CPU time. */
#define PERIOD_NS (100 * NS_PER_US)

static int load(struct thread_sampler *sampler)
{
	sampler->bpf = PROGRAMS_OPEN(sampler->programs, cpu);
	if (!sampler->bpf)
		return -errno;
	sampler->bpf->rodata->only_wanted = true;
	sampler->ring = ring_new();
	ring_subscribe(sampler->ring, RING_SAMPLE, sampler->on_sample, sampler->context);
	return programs_load(sampler->programs, sampler->bpf->skeleton) ?:
		       ring_attach(sampler->ring, sampler->programs)	?:
		       stacks_attach(sampler->stacks, sampler->programs, sampler->ring);
}

void sampler_request(struct thread_sampler *sampler, uint32_t tid)
{
	struct perf_event_attr clock = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_TASK_CLOCK,
		.sample_period = PERIOD_NS,
		.disabled = true,
	};

	if (!sampler->bpf && !sampler->failed)
		sampler->failed = load(sampler);
	if (sampler->failed || map_get(&sampler->clocks, tid))
		return;

	AUTO_CLOSE int fd = perf_open(&clock, (pid_t)tid, -1);

	if (fd >= 0 &&
	    !bpf_map_update_elem(bpf_map__fd(sampler->bpf->maps.wanted), &tid, &(uint8_t){ 1 },
				 BPF_ANY) &&
	    !perf_run_program(fd, bpf_program__fd(sampler->bpf->progs.on_clock)))
		map_set(&sampler->clocks, tid, take_fd(&fd) + 1);
}

void sampler_cancel(struct thread_sampler *sampler, uint32_t tid)
{
	int fd = (int)map_get(&sampler->clocks, tid) - 1;

	if (fd < 0)
		return;
	close(fd);
	bpf_map_delete_elem(bpf_map__fd(sampler->bpf->maps.wanted), &tid);
	map_remove(&sampler->clocks, tid);
}

void sampler_wait(struct thread_sampler *sampler, uint64_t deadline_ns)
{
	while (sampler->clocks.len && clock_now_ns() < deadline_ns) {
		poll(&(struct pollfd){ ring_fd(sampler->ring), POLLIN }, 1, 1);
		ring_drain(sampler->ring);
		stacks_pulse(sampler->stacks);
	}
}

void sampler_free(struct thread_sampler *sampler)
{
	map_foreach(entry, &sampler->clocks)
		close((int)entry->value - 1);
	map_free(&sampler->clocks);
	ring_free(sampler->ring);
	cpu_bpf__destroy(sampler->bpf);
}
