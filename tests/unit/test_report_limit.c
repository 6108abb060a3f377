// SPDX-License-Identifier: MIT
#include <sys/mman.h>

#include "base/clock.h"
#include "base/map.h"
#include "report/reader.h"
#include "report/writer.h"
#include "unit.h"

#define LIMIT_BYTES (64 << 10)

struct found {
	uint64_t events, warnings;
};

static void on_event(void *context, const struct event *event)
{
	struct found *found = context;

	/* What is kept has no gap. */
	assert_int_equal(event->args[0].number, found->events++);
}

static void on_note(void *context, const struct note *note)
{
	((struct found *)context)->warnings += note->kind == NOTE_WARNING;
}

static void write_events(struct report_writer *writer, uint64_t *written, uint64_t count)
{
	for (uint64_t end = *written + count; *written < end; ++*written) {
		const struct event_arg args[] = {
			{ "index", .number = (int64_t)*written },
			{ "noise", .number = (int64_t)hash_bytes(written, sizeof(*written)) },
		};

		report_write_event(writer,
				   &(struct event){ clock_now_ns(), .name = "event", args, 2 }, 0);
	}
	assert_int_equal(report_flush(writer), 0);
}

static struct found finish_and_read(struct report_writer *writer, int fd)
{
	AUTO_REPORT struct report *report = report_from_fd(fd, "limited");
	struct found found = {};
	const struct report_visitor visitor = { &found, .note = on_note, .event = on_event };

	assert_int_equal(report_finish(writer), 0);
	report_writer_free(writer);
	assert_in_range(lseek(fd, 0, SEEK_END), 1, LIMIT_BYTES);
	assert_int_equal(report_visit(report, &visitor, 1), 0);
	return found;
}

static void test_a_steady_writer_is_warned_in_time(void **state)
{
	AUTO_CLOSE int fd = memfd_create("report", 0);
	struct report_writer *writer = report_writer_new(fd, NULL);
	uint64_t written = 0;

	report_set_limit(writer, LIMIT_BYTES);
	while (!report_is_full(writer))
		write_events(writer, &written, 100);
	assert_true(report_file_bytes(writer) > LIMIT_BYTES * 3 / 4);

	struct found found = finish_and_read(writer, fd);

	assert_int_equal(found.events, written);
	assert_int_equal(found.warnings, 0);
}

static void test_a_burst_is_dropped_and_named(void **state)
{
	AUTO_CLOSE int fd = memfd_create("report", 0);
	struct report_writer *writer = report_writer_new(fd, NULL);
	uint64_t written = 0;

	report_set_limit(writer, LIMIT_BYTES);
	write_events(writer, &written, 100);
	write_events(writer, &written, 20000);
	assert_true(report_is_full(writer));
	write_events(writer, &written, 1);

	struct found found = finish_and_read(writer, fd);

	assert_int_equal(found.events, 100);
	assert_int_equal(found.warnings, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_steady_writer_is_warned_in_time),
		cmocka_unit_test(test_a_burst_is_dropped_and_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
