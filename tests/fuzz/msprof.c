// SPDX-License-Identifier: MIT
/* A CSV file of msprof's, as far as the summary table that it becomes. */
#include "fuzz.h"

#include "analysis/stats.h"
#include "device/msprof_csv.h"
#include "report/writer.h"

static void tabulate(const char *rows)
{
	AUTO_CLOSE int fd = fuzz_file(NULL, 0);
	AUTO_REPORT struct report *report = report_from_fd(fd, "imported");
	AUTO(tables_free) struct tables tables = {};
	struct report_writer *writer = report_writer_new(fd, "host");

	report_write_attachment(writer, &(struct attachment){ .name = "table/hbm", .text = rows });
	report_finish(writer);
	report_writer_free(writer);
	stats_compute(report, &tables);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUFFER struct buffer csv = {};
	AUTO_BUFFER struct buffer rows = {};

	buffer_append(&csv, data, size);
	if (!msprof_csv_normalize(msprof_table_of("hbm.csv"), &csv, &rows))
		tabulate(rows.data);
	return 0;
}
