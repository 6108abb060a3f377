// SPDX-License-Identifier: MIT
/* Reports in memory. */
#pragma once

#include "unit.h"

#include <sys/mman.h>

#include "base/file.h"
#include "report/reader.h"
#include "report/writer.h"

static inline int memory_file(const void *data, size_t size)
{
	int fd = memfd_create("report", 0);

	assert_int_equal(file_write_all(fd, data, size), 0);
	return fd;
}

struct visit {
	const struct report_filter *filter; /* may be NULL */
	int err;
	char log[1024]; /* what the reader logged */
};

static inline void visit_bytes(const void *data, size_t size, struct report_visitor visitor,
			       struct visit *visit)
{
	AUTO_CLOSE int fd = memory_file(data, size);
	AUTO_REPORT struct report *report = report_from_fd(fd, "report");
	FILE *real_stderr = stderr;

	if (visit->filter)
		report_set_filter(report, visit->filter);
	visit->log[0] = '\0';
	stderr = fmemopen(visit->log, sizeof(visit->log), "w");
	visit->err = report_visit(report, &visitor, 1);
	fclose(stderr);
	stderr = real_stderr;
}
