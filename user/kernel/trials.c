// SPDX-License-Identifier: MIT
#include "kernel/trials.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "kernel/perf.h"
#include "kernel/programs.h"

#include "kernel/uprobes.h"
#include "trials.skel.h"

#define PATIENCE_NS (2 * NS_PER_S)

/* Attaches the program, or returns NULL with errno. */
typedef struct bpf_link *attach_function(const struct bpf_program *program);
/* Does what should make it run. */
typedef void provoke_function(struct bpf_link *link);

static int try_program(const char *name, attach_function *attach, provoke_function *provoke)
{
	struct programs programs = { .ring_bytes = getpagesize() };
	struct trials_bpf *bpf = PROGRAMS_OPEN(&programs, trials);
	struct bpf_program *program;
	struct bpf_link *link = NULL;

	if (!bpf)
		return -errno;
	bpf_object__for_each_program(program, bpf->obj)
		bpf_program__set_autoload(program, streq(bpf_program__name(program), name));

	int err = programs_load(&programs, bpf->skeleton);

	if (!err) {
		link = attach(bpf_object__find_program_by_name(bpf->obj, name));
		err = link ? 0 : -errno;
	}
	for (uint64_t end_ns = clock_now_ns() + PATIENCE_NS;
	     !err && !__atomic_load_n(&bpf->bss->ran, __ATOMIC_RELAXED);) {
		provoke(link);
		err = clock_now_ns() < end_ns ? 0 : -ETIMEDOUT;
	}
	bpf_link__destroy(link);
	trials_bpf__destroy(bpf);
	programs_deinit(&programs);
	return err;
}

static void switch_out(struct bpf_link *link)
{
	clock_sleep(NS_PER_MS);
}

int trial_tracepoint(void)
{
	return try_program("on_tracepoint", bpf_program__attach, switch_out);
}

static void iterate(struct bpf_link *link)
{
	AUTO_BUFFER struct buffer nothing = {};

	programs_iterate(link, &nothing);
}

int trial_task_iterator(void)
{
	return try_program("on_task", bpf_program__attach, iterate);
}

static struct bpf_link *attach_to_clock(const struct bpf_program *program)
{
	struct perf_event_attr clock = { .type = PERF_TYPE_SOFTWARE,
					 .config = PERF_COUNT_SW_CPU_CLOCK,
					 .sample_period = NS_PER_MS };
	AUTO_CLOSE int fd = perf_open(&clock, 0, -1);
	struct bpf_link *link = fd < 0 ? NULL : bpf_program__attach_perf_event(program, fd);

	if (link)
		take_fd(&fd);
	return link;
}

/* Never inlined or dropped, since the uprobe is placed on it. */
static __attribute__((noinline)) void spin(struct bpf_link *link)
{
	for (uint64_t end_ns = clock_now_ns() + NS_PER_MS; clock_now_ns() < end_ns;)
		;
}

int trial_sampling(void)
{
	return try_program("on_sample", attach_to_clock, spin);
}

static struct bpf_link *attach_to_spin(const struct bpf_program *program)
{
	uint64_t offset = uprobes_own_offset((void (*)(void))spin);

	return bpf_program__attach_uprobe(program, false, 0, "/proc/self/exe", offset);
}

int trial_uprobe(void)
{
	return try_program("on_call", attach_to_spin, spin);
}

int trial_cpu_wide_events(void)
{
	struct perf_event_attr nothing = { .type = PERF_TYPE_SOFTWARE,
					   .config = PERF_COUNT_SW_DUMMY,
					   .disabled = true };
	fd_list fds = {};
	int err = perf_open_on_cpus(&nothing, &fds);

	fd_list_close(&fds);
	return err;
}

int trial_hardware_counter(void)
{
	struct perf_event_attr cycles = { .type = PERF_TYPE_HARDWARE,
					  .config = PERF_COUNT_HW_CPU_CYCLES };
	AUTO_CLOSE int fd = perf_open(&cycles, 0, -1);
	uint64_t count = 0;

	if (fd < 0)
		return fd;
	spin(NULL);
	/* Some hypervisors offer counters that never count. */
	return read(fd, &count, sizeof(count)) == sizeof(count) && count ? 0 : -ENODATA;
}

int trial_kernel_symbols(void)
{
	AUTO_BUFFER struct buffer symbols = {};
	int err = file_read(AT_FDCWD, "/proc/kallsyms", 4096, &symbols);

	for (char *rest = symbols.data, *line; !err && (line = strsep(&rest, "\n"));)
		if (strtoull(line, NULL, 16))
			return 0;
	return err ?: -EACCES;
}

static int open_first_mapped_file(pid_t pid)
{
	AUTO_FREE char *maps_path = xasprintf("/proc/%d/maps", pid);
	AUTO_BUFFER struct buffer maps = {};
	char *end;
	int err = file_read(AT_FDCWD, maps_path, 4096, &maps);

	if (err)
		return err;

	maps.data[strcspn(maps.data, "/")] = '\0';

	unsigned long start = strtoul(strrchr(maps.data, '\n') ?: maps.data, &end, 16);
	AUTO_FREE char *path = xasprintf("/proc/%d/map_files/%lx-%lx", pid, start,
					 strtoul(end + !!*end, NULL, 16));
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? -errno : 0;
}

int trial_foreign_files(void)
{
	int sockets[2];
	char byte = 0;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets))
		return -errno;

	pid_t child = fork();

	if (!child) {
		prctl(PR_SET_DUMPABLE, 0);
		close(sockets[0]);
		_exit(write(sockets[1], &byte, 1) < 0 || read(sockets[1], &byte, 1) < 0);
	}
	close(sockets[1]);

	int err = child < 0 || read(sockets[0], &byte, 1) < 0 ? -errno :
								open_first_mapped_file(child);

	close(sockets[0]);
	if (child > 0)
		waitpid(child, NULL, 0);
	return err;
}
