// SPDX-License-Identifier: MIT
#include "collect/census.h"

#include "threads.skel.h"

int census_open(struct census *census, struct programs *programs)
{
	census->bpf = PROGRAMS_OPEN(programs, threads);
	if (!census->bpf)
		return -errno;
	return programs_load(programs, census->bpf->skeleton) ?: threads_bpf__attach(census->bpf);
}

void census_close(struct census *census)
{
	threads_bpf__destroy(census->bpf);
	buffer_free(&census->listed);
}

int census_take(struct census *census, bool with_kernel_stacks,
		const struct thread_record **threads, size_t *count)
{
	if (!census->bpf || !census->bpf->links.list_threads)
		return -ENOTSUP;
	census->bpf->bss->with_kernel_stacks = with_kernel_stacks;

	int err = programs_iterate(census->bpf->links.list_threads, &census->listed);

	if (!err) {
		*threads = (const void *)census->listed.data;
		*count = census->listed.len / sizeof(**threads);
	}
	return err;
}
