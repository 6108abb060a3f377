// SPDX-License-Identifier: MIT
#include "report/chunk.h"

#include <zlib.h>

#include "base/file.h"
#include "base/log.h"
#include "base/version.h"

#define READ_BYTES (64 << 10)
/* Damage wastes a checksum of each byte once or twice; headers made to overlap would without end.
 */
#define MAX_WASTED_CHECKS 4

static uint32_t header_crc(const struct chunk_header *header)
{
	size_t from = offsetof(struct chunk_header, payload_crc);

	return crc32(0, (const uint8_t *)header + from, sizeof(*header) - from);
}

int chunk_write_file_header(int fd)
{
	struct report_header header = { .version = REPORT_VERSION, .written_by = XSYS_VERSION };

	memcpy(header.magic, REPORT_MAGIC, MAGIC_BYTES);
	return file_write_all(fd, &header, sizeof(header));
}

int chunk_write(int fd, const struct chunk *chunk)
{
	struct chunk_header header = chunk->header;

	memcpy(header.magic, CHUNK_MAGIC, MAGIC_BYTES);
	header.payload_crc = crc32(0, chunk->payload, header.packed_bytes);
	header.header_crc = header_crc(&header);
	return file_write_all(fd, &header, sizeof(header)) ?:
		       file_write_all(fd, chunk->payload, header.packed_bytes);
}

static size_t available(const struct chunk_scanner *scanner)
{
	return scanner->window.len - scanner->consumed;
}

static const char *position(const struct chunk_scanner *scanner)
{
	return scanner->window.data + scanner->consumed;
}

/* Have @size bytes available, or all that the file has left. */
static int fill(struct chunk_scanner *scanner, size_t size)
{
	struct buffer *window = &scanner->window;

	if (available(scanner) >= size)
		return 0;
	/* Only when most is consumed, so that the moves add up to less than the file. */
	if (scanner->consumed > available(scanner)) {
		memmove(window->data, position(scanner), available(scanner));
		window->len = available(scanner);
		scanner->window_offset += (off_t)scanner->consumed;
		scanner->consumed = 0;
	}
	while (available(scanner) < size) {
		ssize_t got = read(scanner->fd, buffer_reserve(window, READ_BYTES), READ_BYTES);

		if (got < 0 && errno == EINTR)
			continue;
		if (got <= 0)
			return got ? -errno : 0;
		buffer_advance(window, got);
	}
	return 0;
}

int chunk_scanner_init(struct chunk_scanner *scanner, int fd, const char *name)
{
	struct report_header header = {};

	*scanner = (struct chunk_scanner){ .fd = fd };

	int err = fill(scanner, READ_BYTES);

	if (err)
		return log_fail(err, "cannot read %s: %s", name, strerror(-err));
	if (!available(scanner))
		return log_fail(-ENODATA, "%s is empty, so it is not an xsys report", name);
	memcpy(&header, position(scanner), MIN(available(scanner), sizeof(header)));
	if (memcmp(header.magic, REPORT_MAGIC, MAGIC_BYTES) != 0) {
		/* Chunks stand on their own, so a ruined file header costs nothing else. */
		if (memmem(position(scanner), available(scanner), CHUNK_MAGIC, MAGIC_BYTES))
			return 0;
		return log_fail(-EBADMSG, "%s is not an xsys report (a " REPORT_SUFFIX " file)",
				name);
	}
	/* This release wrote no newer format: then the number is what is damaged. */
	if (header.version > REPORT_VERSION &&
	    strncmp(header.written_by, XSYS_VERSION, sizeof(header.written_by)) == 0)
		return 0;
	if (header.version > REPORT_VERSION)
		return log_fail(-ENOTSUP,
				"%s has format version %u, newer than this xsys reads (%u); "
				"open it with xsys %.*s or later",
				name, header.version, REPORT_VERSION,
				(int)sizeof(header.written_by), header.written_by);
	scanner->consumed = MIN(available(scanner), sizeof(header));
	return 0;
}

/* 1 if an intact chunk starts at the current position. */
static int take_chunk(struct chunk_scanner *scanner, struct chunk *out)
{
	struct chunk_header *header = &out->header;

	memcpy(header, position(scanner), sizeof(*header));
	if (memcmp(header->magic, CHUNK_MAGIC, MAGIC_BYTES) != 0 ||
	    header->header_crc != header_crc(header) || header->packed_bytes > MAX_CHUNK_BYTES ||
	    header->unpacked_bytes > MAX_CHUNK_BYTES)
		return 0;

	size_t size = sizeof(*header) + header->packed_bytes;

	out->offset = scanner->window_offset + (off_t)scanner->consumed;
	if (scanner->misled_bytes + size >
	    MAX_WASTED_CHECKS * ((uint64_t)out->offset + MAX_CHUNK_BYTES))
		return 0;

	int err = fill(scanner, size);

	if (err || available(scanner) < size)
		return err;
	out->payload = position(scanner) + sizeof(*header);
	if (header->payload_crc != crc32(0, out->payload, header->packed_bytes)) {
		scanner->misled_bytes += size;
		return 0;
	}
	scanner->consumed += size;
	return 1;
}

int chunk_scanner_next(struct chunk_scanner *scanner, struct chunk *out)
{
	for (;;) {
		int result = fill(scanner, sizeof(out->header));
		size_t skip = available(scanner);

		if (result || !skip)
			return result;
		if (skip >= sizeof(out->header)) {
			result = take_chunk(scanner, out);
			if (result)
				return result;
			/* Reports joined by cat have file headers between their chunks. */
			if (memcmp(position(scanner), REPORT_MAGIC, MAGIC_BYTES) == 0) {
				scanner->consumed += sizeof(struct report_header);
				continue;
			}
			skip = 1;
		}
		scanner->consumed += skip;
		scanner->damaged_bytes += skip;
	}
}

void chunk_scanner_deinit(struct chunk_scanner *scanner)
{
	buffer_free(&scanner->window);
}
