// SPDX-License-Identifier: MIT
/* Turns the records of one chunk after another into visits. */
#pragma once

#include "base/reader.h"
#include "report/catalog.h"
#include "report/format.h"
#include "report/visitor.h"

struct decoder {
	struct catalog *catalog;
	const struct report_filter *filter;
	const struct report_visitor *visitors;
	size_t nr_visitors;

	/* The segment being read. */
	struct source *source;
	uint32_t segment;
	VEC(const void *) definitions[NR_DEFINITION_TYPES]; /* by id - 1; NULL if lost */
	VEC(const char *) thread_names;
	struct map announced_series;

	const char *empty;
	uint64_t time_ns;
	bool definitions_only;
	bool saw_end; /* in the last chunk */
	uint64_t orphans; /* records dropped because what they refer to was lost */
};

/* With @definitions_only, only notes are visited. Returns -EBADMSG at a malformed record. */
int decoder_read_chunk(struct decoder *decoder, const struct chunk_header *header,
		       struct reader records, bool definitions_only);
void decoder_deinit(struct decoder *decoder);
