// SPDX-License-Identifier: MIT
#include "kernel/perf.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/ranges.h"

int perf_open(struct perf_event_attr *attr, pid_t pid, int cpu)
{
	attr->size = sizeof(*attr);

	long fd = syscall(SYS_perf_event_open, attr, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : (int)fd;
}

int perf_open_on_cpus(struct perf_event_attr *attr, fd_list *fds)
{
	return perf_open_noting_cpus(attr, fds, NULL);
}

int perf_open_noting_cpus(struct perf_event_attr *attr, fd_list *fds, cpu_list *numbers)
{
	AUTO_BUFFER struct buffer online = {};
	id_ranges cpus = {};
	int err = file_read(AT_FDCWD, "/sys/devices/system/cpu/online", 1 << 16, &online) ?:
			  ranges_parse(buffer_text(&online), &cpus);

	vec_foreach(range, &cpus) {
		for (uint32_t cpu = range->first; !err && cpu <= range->last; cpu++) {
			int fd = perf_open(attr, -1, (int)cpu);

			if (fd >= 0 && numbers)
				vec_push(numbers, cpu);
			if (fd >= 0)
				vec_push(fds, fd);
			else if (fd != -ENODEV) /* it has just gone offline */
				err = fd;
		}
	}
	vec_free(&cpus);
	return err;
}

int perf_run_program(int fd, int program_fd)
{
	if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, program_fd) || ioctl(fd, PERF_EVENT_IOC_ENABLE, 0))
		return -errno;
	return 0;
}

void fd_list_close(fd_list *fds)
{
	vec_foreach(fd, fds)
		close(*fd);
	vec_free(fds);
}
