// SPDX-License-Identifier: MIT
#include "report/reader.h"

#include <fcntl.h>
#include <fts.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <zstd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/units.h"
#include "report/chunk.h"
#include "report/decoder.h"

struct report {
	VEC(struct report_file) files;
	VEC(int) spools;
	const struct report_filter *filter;
	struct catalog catalog;
	bool visited; /* damage is warned of once */
};

/* One pass over all files. */
struct pass {
	struct report *report;
	struct decoder decoder;
	struct intern seen_chunks;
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
	vec_foreach(file, &report->files)
		free(file->name);
	vec_foreach(fd, &report->spools)
		close(*fd);
	vec_free(&report->files);
	vec_free(&report->spools);
	catalog_free(&report->catalog);
	free(report);
}

static void add_file(struct report *report, const char *name, int fd)
{
	vec_push(&report->files, (struct report_file){ .name = xstrdup(name), .fd = fd });
}

static int compare_names(const FTSENT **a, const FTSENT **b)
{
	return strverscmp((*a)->fts_name, (*b)->fts_name);
}

static int add_directory(struct report *report, const char *path)
{
	char *roots[] = { (char *)path, NULL };
	FTS *tree = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, compare_names);
	size_t before = report->files.len;

	if (!tree)
		return log_fail(-errno, "cannot read %s: %m", path);
	for (const FTSENT *entry; (entry = fts_read(tree));) {
		if (entry->fts_info == FTS_DNR)
			log_warning("cannot read %s: %s", entry->fts_path,
				    strerror(entry->fts_errno));
		if ((entry->fts_info == FTS_F || entry->fts_info == FTS_SL) &&
		    ends_with(entry->fts_name, REPORT_SUFFIX))
			add_file(report, entry->fts_path, -1);
	}
	fts_close(tree);
	if (report->files.len == before)
		return log_fail(-ENOENT, "there is no " REPORT_SUFFIX " file in %s", path);
	return 0;
}

/* A pipe can be read only once, and a report is read in several passes. */
static int add_pipe(struct report *report, const char *name, int pipe_fd)
{
	int spool = memfd_create("report", MFD_CLOEXEC), err = 0;
	char block[16 << 10];

	if (spool < 0 || pipe_fd < 0)
		return log_fail(-errno, "cannot read %s: %m", name);
	vec_push(&report->spools, spool);
	for (ssize_t got; !err && (got = read(pipe_fd, block, sizeof(block)));)
		err = got < 0 ? -errno : file_write_all(spool, block, got);
	if (err)
		return log_fail(err, "cannot read %s: %s", name, strerror(-err));
	add_file(report, name, spool);
	return 0;
}

int report_add(struct report *report, const char *path)
{
	AUTO_FREE char *suffixed = xasprintf("%s" REPORT_SUFFIX, path);
	struct stat info;

	if (streq(path, "-"))
		return add_pipe(report, "stdin", STDIN_FILENO);
	if (stat(path, &info)) {
		int err = -errno;

		/* "-o NAME" adds the suffix, so NAME should open it too. */
		if (stat(suffixed, &info))
			return log_fail(err, "cannot open %s: %s", path, strerror(-err));
		path = suffixed;
	}
	if (S_ISDIR(info.st_mode))
		return add_directory(report, path);
	if (S_ISFIFO(info.st_mode)) {
		AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

		return add_pipe(report, path, fd);
	}
	add_file(report, path, -1);
	return 0;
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

	add_file(report, name, fd);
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

const struct report_file *report_files(const struct report *report, size_t *count)
{
	*count = report->files.len;
	return report->files.items;
}

int report_file_open(const struct report_file *file)
{
	return file->fd >= 0 ? dup(file->fd) : open(file->name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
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

static int decode_chunk(struct pass *pass, const struct chunk *chunk)
{
	const struct report_filter *filter = pass->report->filter;
	const struct chunk_header *header = &chunk->header;
	char *records = buffer_reserve(&pass->records, header->unpacked_bytes);
	size_t size = ZSTD_decompressDCtx(pass->decompressor, records, header->unpacked_bytes,
					  chunk->payload, header->packed_bytes);

	if (ZSTD_isError(size))
		return -EBADMSG;

	uint64_t key[] = { header->source_id, header->sequence };
	size_t known = pass->seen_chunks.entries.len;
	bool repeated = intern_add(&pass->seen_chunks, key, sizeof(key)) != known;
	bool outside = header->end_ns < filter->from_ns ||
		       (filter->to_ns && header->start_ns >= filter->to_ns);

	/* Later chunks may need what these define. */
	return decoder_read_chunk(&pass->decoder, header, reader_of(records, size),
				  repeated || outside);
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
	lseek(fd, 0, SEEK_SET);

	int result = chunk_scanner_init(&scanner, fd, file->name);

	if (result)
		return result;
	while ((result = chunk_scanner_next(&scanner, &chunk)) > 0) {
		align_header(pass->report, &chunk.header);
		if (handle(pass, &chunk))
			malformed_bytes += chunk.header.packed_bytes;
		else
			chunks++;
	}
	if (!chunks)
		return log_fail(-ENODATA, "%s is truncated or damaged, and nothing in it is intact",
				file->name);
	if (pass->report->visited || handle != decode_chunk)
		return 0;
	if (result)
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
		.decoder = { .catalog = &report->catalog,
			     .filter = report->filter,
			     .visitors = visitors,
			     .nr_visitors = count },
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
	intern_free(&pass.seen_chunks);
	buffer_free(&pass.records);
	ZSTD_freeDCtx(pass.decompressor);
	return err;
}
