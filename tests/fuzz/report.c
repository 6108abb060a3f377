// SPDX-License-Identifier: MIT
/* A report, through the reader, every table and one export format. */
#include "fuzz.h"

#include <zstd.h>

#include "analysis/stats.h"
#include "render/export.h"
#include "render/summary.h"
#include "render/tables.h"
#include "report/chunk.h"

#define MAX_RECORD_BYTES (32 << 10)

static void print_tables(FILE *out, struct report *report)
{
	AUTO(tables_free) struct tables tables = {};

	if (stats_compute(report, &tables))
		return;
	render_summary(out, &tables);
	render_tables_text(out, &tables, 0);
	render_tables_csv(out, &tables);
	render_tables_json(out, &tables);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int fd = fuzz_file(data, size);
	AUTO_REPORT struct report *report = report_from_fd(fd, "input");
	FILE *out = fopen("/dev/null", "w");
	size_t nr_formats = 1;

	while (export_formats[nr_formats])
		nr_formats++;
	print_tables(out, report);

	const struct export_format *format = export_formats[size / 2 % nr_formats];

	if (format->write)
		format->write(out, report,
			      &(struct export_options){ .type = size % 2, .path = "/dev/null" });
	fclose(out);
	return 0;
}

static void mutate_records(struct chunk *chunk)
{
	static uint8_t records[MAX_RECORD_BYTES], packed[ZSTD_COMPRESSBOUND(MAX_RECORD_BYTES)];
	size_t size = ZSTD_decompress(records, sizeof(records), chunk->payload,
				      chunk->header.packed_bytes);

	size = LLVMFuzzerMutate(records, ZSTD_isError(size) ? 0 : size, sizeof(records));
	chunk->header.unpacked_bytes = size;
	chunk->header.packed_bytes = ZSTD_compress(packed, sizeof(packed), records, size, 1);
	chunk->payload = packed;
}

static void mutate_header(struct chunk_header *header)
{
	size_t size = sizeof(*header) - offsetof(struct chunk_header, source_id);

	LLVMFuzzerMutate((uint8_t *)header + sizeof(*header) - size, size, size);
}

/* Checksums stop nearly every change of raw bytes, so most changes are made inside chunks. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned int seed)
{
	AUTO(chunk_scanner_deinit) struct chunk_scanner scanner = {};
	AUTO_CLOSE int in = fuzz_file(data, size);
	AUTO_CLOSE int out = fuzz_file(NULL, 0);
	struct chunk chunk;

	if (rand_r(&seed) % 16 == 0 || chunk_scanner_init(&scanner, in, "input"))
		return LLVMFuzzerMutate(data, size, max_size);
	chunk_write_file_header(out);
	while (chunk_scanner_next(&scanner, &chunk) > 0) {
		int choice = rand_r(&seed) % 16;

		if (choice < 10)
			mutate_records(&chunk);
		else if (choice == 10)
			mutate_header(&chunk.header);
		if (choice != 11)
			chunk_write(out, &chunk);
	}

	ssize_t got = pread(out, data, max_size, 0);

	return MAX(got, 0);
}
