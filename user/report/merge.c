// SPDX-License-Identifier: MIT
#include "report/merge.h"

#include "base/file.h"
#include "base/log.h"
#include "base/units.h"
#include "report/chunk.h"

/* Where a chunk lies. Only these stay in memory. */
struct located_chunk {
	uint64_t source_id, start_ns;
	uint32_t sequence, size;
	const struct report_file *file;
	off_t offset;
};
typedef VEC(struct located_chunk) chunk_index;

static void index_file(const struct report_file *file, chunk_index *index)
{
	AUTO(chunk_scanner_deinit) struct chunk_scanner scanner = {};
	AUTO_CLOSE int fd = report_file_open(file);
	size_t before = index->len;
	struct chunk chunk;

	if (fd < 0) {
		log_warning("skipped %s: %m", file->name);
		return;
	}

	int result = chunk_scanner_init(&scanner, fd, file->name);

	if (result)
		return;
	while ((result = chunk_scanner_next(&scanner, &chunk)) > 0) {
		uint32_t size = sizeof(chunk.header) + chunk.header.packed_bytes;

		vec_push(index,
			 (struct located_chunk){ chunk.header.source_id, chunk.header.start_ns,
						 chunk.header.sequence, size, file, chunk.offset });
	}
	if (index->len == before)
		log_warning("skipped %s: it is truncated or damaged, and nothing in it is intact",
			    file->name);
	else if (result || scanner.damaged_bytes)
		log_warning("%s is truncated or damaged: skipped %s, and kept what is intact",
			    file->name, format_size(scanner.damaged_bytes).text);
}

static int compare_ids(const void *left, const void *right)
{
	const struct located_chunk *a = left, *b = right;

	return COMPARE(a->source_id, b->source_id) ?: COMPARE(a->sequence, b->sequence);
}

static int compare_starts(const void *left, const void *right)
{
	const struct located_chunk *a = left, *b = right;

	return COMPARE(a->start_ns, b->start_ns) ?: compare_ids(a, b);
}

/* A source's chunks stay together, because later ones use the definitions of earlier ones. */
static void put_in_order(chunk_index *index)
{
	vec_sort(index, compare_ids);
	vec_foreach(chunk, index)
		if (chunk > index->items && chunk[-1].source_id == chunk->source_id)
			chunk->start_ns = chunk[-1].start_ns;
	vec_sort(index, compare_starts);
}

static int copy_chunks(const chunk_index *index, int out, const char *name)
{
	const struct report_file *opened = NULL;
	AUTO_BUFFER struct buffer bytes = {};
	int err = chunk_write_file_header(out);
	AUTO_CLOSE int in = -1;

	vec_foreach(chunk, index) {
		if (err || (chunk > index->items && !compare_ids(chunk - 1, chunk)))
			continue;
		if (!opened || chunk->file != opened) {
			cleanup_close(&in);
			opened = chunk->file;
			in = report_file_open(opened);
		}

		char *data = buffer_reserve(&bytes, chunk->size);

		if (pread(in, data, chunk->size, chunk->offset) == (ssize_t)chunk->size)
			err = file_write_all(out, data, chunk->size);
		else
			log_warning("skipped a part of %s, which changed meanwhile",
				    chunk->file->name);
	}
	return err ? log_fail(err, "cannot write %s: %s", name, strerror(-err)) : 0;
}

int report_merge(const struct report *report, int fd, const char *name)
{
	chunk_index index = {};

	log_tolerate_errors(true);
	vec_foreach(file, report_files(report))
		index_file(file, &index);
	log_tolerate_errors(false);
	put_in_order(&index);

	int err = index.len ? copy_chunks(&index, fd, name) :
			      log_fail(-ENODATA, "no input is an intact report");

	vec_free(&index);
	return err;
}
