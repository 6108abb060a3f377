// SPDX-License-Identifier: MIT
/* A Python process's memory, and its layout, which newer runtimes describe themselves. */
#include "fuzz.h"

#include "stack/python_code.h"
#include "target/memory.h"

#define MAX_STEPS 16
#define TABLE_BYTES 1024

static void look_at_code(struct memory *memory, const struct python_cursor *cursor,
			 const struct python_frame *frame)
{
	AUTO_FREE struct python_code *described = xcalloc(1, sizeof(*described) + TABLE_BYTES);
	AUTO(codes_free) struct codes codes = {};

	python_describe_code(memory, cursor, frame->code, described, TABLE_BYTES);
	codes_add(&codes, described, sizeof(*described) + TABLE_BYTES);

	const struct code *code = codes_find(&codes, frame->code);

	if (code)
		code_line(code, frame->instruction);
}

static void walk_threads(struct memory *memory, struct python_cursor *cursor)
{
	struct python_frame frame;

	python_begin_search(memory, cursor);
	for (int thread = 0; thread < MAX_STEPS && python_next_thread(memory, cursor); thread++) {
		if (!python_begin_walk(memory, cursor, cursor->thread))
			continue;
		for (int i = 0;
		     i < MAX_STEPS && python_step(memory, cursor, &frame) == WALK_GOES_ON; i++)
			look_at_code(memory, cursor, &frame);
	}
}

static void decode_line_table(const uint8_t *data, size_t size)
{
	AUTO_FREE struct code *code = xcalloc(1, sizeof(*code) + size);

	code->table_bytes = size;
	memcpy(code->table, data, size);
	for (code->lines = LINES_LNOTAB; code->lines <= LINES_LOCATIONS; code->lines++) {
		code_line(code, (int32_t)size);
		code_line(code, INT32_MAX);
	}
}

/* The input is the page at address 0, where small numbers are valid pointers. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(memory_free) struct memory memory = {};
	uint8_t page[MEMORY_PAGE_BYTES] = {};
	struct python_cursor cursor = {};

	memcpy(page, data, MIN(size, sizeof(page)));
	memcpy(&cursor.process.layout, page, sizeof(cursor.process.layout));
	memory_add_page(&memory, 0, page);
	walk_threads(&memory, &cursor);
	decode_line_table(data, size);
	return 0;
}
