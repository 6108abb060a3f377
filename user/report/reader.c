// SPDX-License-Identifier: MIT
#include "report/reader.h"

#include <inttypes.h>
#include <zstd.h>

#include "base/log.h"
#include "base/units.h"
#include "report/chunk.h"
#include "report/decoder.h"

/*
 * zstd can make 30,000 bytes of one, which the records of a real run come nowhere near. So they
 * are held to a first allowance and this multiple of the size of the files.
 */
#define MAX_EXPANSION 1024
#define FIRST_CREDIT_BYTES (32 << 20)
#define TOO_EXPANSIVE "%s expands more than %s times, so xsys did not write it"

struct report {
	report_inputs files;
	const struct report_filter *filter;
	struct catalog catalog;
	bool visited; /* damage is warned of once */
};

/* One pass over all files. */
struct pass {
	struct report *report;
	struct decoder decoder;
	struct intern blocks; /* of 64 sequence numbers of a source */
	VEC(uint64_t) seen_chunks; /* by block, a bit each */
	struct buffer records;
	ZSTD_DCtx *decompressor;
	uint64_t start_ns, end_ns;
};

typedef int chunk_handler(struct pass *pass, const struct chunk *chunk);

static struct report *report_new(void)
{
	static const struct report_filter everything;
	struct report *report = xcalloc(1, sizeof(*report));

	report->filter = &everything;
	return report;
}

void report_close(struct report *report)
{
	if (!report)
		return;
	report_inputs_free(&report->files);
	catalog_free(&report->catalog);
	free(report);
}

int report_add(struct report *report, const char *path)
{
	return report_inputs_add(&report->files, path);
}

int report_open(const char *path, struct report **out)
{
	struct report *report = report_new();
	int err = report_add(report, path);

	if (err)
		report_close(report);
	else
		*out = report;
	return err;
}

struct report *report_from_fd(int fd, const char *name)
{
	struct report *report = report_new();

	report_inputs_add_fd(&report->files, fd, name);
	return report;
}

void report_set_filter(struct report *report, const struct report_filter *filter)
{
	report->filter = filter;
}

const struct catalog *report_catalog(const struct report *report)
{
	return &report->catalog;
}

const report_inputs *report_files(const struct report *report)
{
	return &report->files;
}

bool report_has_several_sources(const struct report *report)
{
	struct chunk_header header;
	uint64_t seen_id = 0;

	vec_foreach(file, &report->files) {
		AUTO_CLOSE int fd = report_file_open(file);

		for (off_t at = sizeof(struct report_header);
		     pread(fd, &header, sizeof(header), at) == sizeof(header) &&
		     !memcmp(header.magic, CHUNK_MAGIC, MAGIC_BYTES);
		     at += (off_t)sizeof(header) + header.packed_bytes) {
			if (seen_id && header.source_id != seen_id)
				return true;
			seen_id = header.source_id;
		}
	}
	return false;
}

void report_align_source(struct report *report, const struct source *source,
			 struct clock_offset offset)
{
	struct source *own = report->catalog.sources.items[source->index];

	own->is_aligned = true;
	own->offset = offset;
}

static void align_header(const struct report *report, struct chunk_header *header)
{
	const struct source *source =
		map_get_pointer(&report->catalog.sources_by_id, header->source_id);

	if (source) {
		header->start_ns = clock_correct(header->start_ns, &source->offset);
		header->end_ns = clock_correct(header->end_ns, &source->offset);
	}
}

/* Notes that the chunk was read, and tells whether it had been before. */
static bool is_repeated(struct pass *pass, const struct chunk_header *header)
{
	const uint64_t block[] = { header->source_id, header->sequence / 64 };
	uint64_t *seen =
		vec_slot(&pass->seen_chunks, intern_add(&pass->blocks, block, sizeof(block)));
	uint64_t bit = UINT64_C(1) << header->sequence % 64, before = *seen;

	*seen |= bit;
	return before & bit;
}

static enum chunk_use use_of(struct pass *pass, const struct chunk_header *header)
{
	const struct report_filter *filter = pass->report->filter;

	if (is_repeated(pass, header))
		return CHUNK_REPEATED;
	if (header->end_ns < filter->from_ns ||
	    (filter->to_ns && header->start_ns >= filter->to_ns))
		return CHUNK_FILTERED_OUT;
	return CHUNK_WANTED;
}

static int decode_chunk(struct pass *pass, const struct chunk *chunk)
{
	const struct chunk_header *header = &chunk->header;
	int64_t *credit_bytes = &pass->decoder.credit_bytes;

	*credit_bytes = MAX(*credit_bytes, 0) + (int64_t)header->packed_bytes * MAX_EXPANSION;

	char *records = buffer_reserve(&pass->records, header->unpacked_bytes);
	size_t size = ZSTD_decompressDCtx(pass->decompressor, records, header->unpacked_bytes,
					  chunk->payload, header->packed_bytes);

	if (ZSTD_isError(size))
		return -EBADMSG;
	return decoder_read_chunk(&pass->decoder, header, reader_of(records, size),
				  use_of(pass, header));
}

static int measure_chunk(struct pass *pass, const struct chunk *chunk)
{
	pass->start_ns = MIN(pass->start_ns, chunk->header.start_ns);
	pass->end_ns = MAX(pass->end_ns, chunk->header.end_ns);
	return 0;
}

static int scan_file(struct pass *pass, const struct report_file *file, chunk_handler *handle)
{
	AUTO_CLOSE int fd = report_file_open(file);
	AUTO(chunk_scanner_deinit) struct chunk_scanner scanner = {};
	uint64_t chunks = 0, malformed_bytes = 0;
	struct chunk chunk;

	if (fd < 0)
		return log_fail(-errno, "cannot open %s: %m", file->name);

	int result = chunk_scanner_init(&scanner, fd, file->name);

	if (result)
		return result;
	while ((result = chunk_scanner_next(&scanner, &chunk)) > 0) {
		align_header(pass->report, &chunk.header);
		result = handle(pass, &chunk);
		if (result == -E2BIG)
			break;
		if (result)
			malformed_bytes += chunk.header.packed_bytes;
		else
			chunks++;
	}
	if (!chunks && result == -E2BIG)
		return log_fail(result, TOO_EXPANSIVE, file->name,
				format_count(MAX_EXPANSION).text);
	if (!chunks)
		return log_fail(-ENODATA, "%s is truncated or damaged, and nothing in it is intact",
				file->name);
	if (pass->report->visited || handle != decode_chunk)
		return 0;
	if (result == -E2BIG)
		log_warning(TOO_EXPANSIVE "; read only its start", file->name,
			    format_count(MAX_EXPANSION).text);
	else if (result)
		log_warning("cannot read all of %s: %s", file->name, strerror(-result));
	else if (scanner.damaged_bytes + malformed_bytes)
		log_warning("%s is truncated or damaged: skipped %s, and read what is intact",
			    file->name, format_size(scanner.damaged_bytes + malformed_bytes).text);
	else if (!pass->decoder.saw_end)
		log_warning("%s is unfinished (truncated, or still being written); read what is "
			    "there",
			    file->name);
	return 0;
}

static int scan_files(struct pass *pass, chunk_handler *handle)
{
	int err = -ENODATA;

	vec_foreach(file, &pass->report->files) {
		if (!file->unreadable)
			file->unreadable = scan_file(pass, file, handle) != 0;
		if (!file->unreadable)
			err = 0;
	}
	return err;
}

int report_time_span(struct report *report, uint64_t *start_ns, uint64_t *end_ns)
{
	struct pass pass = { .report = report, .start_ns = UINT64_MAX };
	int err = scan_files(&pass, measure_chunk);

	if (!err) {
		*start_ns = pass.start_ns;
		*end_ns = pass.end_ns;
	}
	return err;
}

static bool filter_passes_no_process(const struct report *report)
{
	vec_foreach(process, &report->catalog.processes)
		if (report_filter_passes(report->filter, *process))
			return false;
	return report->filter->pids.len || report->filter->ranks.len;
}

int report_visit(struct report *report, const struct report_visitor *visitors, size_t count)
{
	struct pass pass = {
		.report = report,
		.decoder = { .segment = { &report->catalog },
			     .filter = report->filter,
			     .visitors = visitors,
			     .nr_visitors = count,
			     .credit_bytes = FIRST_CREDIT_BYTES },
		.decompressor = ZSTD_createDCtx(),
	};

	intern_free(&report->catalog.note_keys);
	vec_foreach(source, &report->catalog.sources)
		(*source)->start_ns = (*source)->end_ns = 0;

	int err = scan_files(&pass, decode_chunk);

	if (pass.decoder.orphans && !report->visited)
		log_warning("%" PRIu64 " counter readings lost their names to damage",
			    pass.decoder.orphans);
	if (!err && !report->visited && filter_passes_no_process(report))
		log_warning("no process has that pid or rank; 'stats --table=process' lists them");
	report->visited = true;
	decoder_deinit(&pass.decoder);
	intern_free(&pass.blocks);
	vec_free(&pass.seen_chunks);
	buffer_free(&pass.records);
	ZSTD_freeDCtx(pass.decompressor);
	return err;
}
