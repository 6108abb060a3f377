// SPDX-License-Identifier: MIT
/* Turns the records of one chunk after another into visits. */
#pragma once

#include "report/segment.h"
#include "report/visitor.h"

struct decoder {
	struct segment segment;
	const struct report_filter *filter;
	const struct report_visitor *visitors;
	size_t nr_visitors;
	int64_t credit_bytes; /* each record spends some */

	struct map announced_series;
	uint64_t time_ns;
	bool definitions_only;
	bool saw_end; /* in the last chunk */
	uint64_t orphans; /* records dropped because what they refer to was lost */
};

/* One that is not wanted is read for its notes, and for definitions that later chunks may need. */
enum chunk_use { CHUNK_WANTED, CHUNK_FILTERED_OUT, CHUNK_REPEATED };

/* Returns -EBADMSG at a malformed record, and -E2BIG when the credit is spent. */
int decoder_read_chunk(struct decoder *decoder, const struct chunk_header *header,
		       struct reader records, enum chunk_use use);
void decoder_deinit(struct decoder *decoder);
