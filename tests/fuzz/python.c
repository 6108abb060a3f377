// SPDX-License-Identifier: MIT
/* A Python process's memory, and its layout, which newer runtimes describe themselves. */
#include "fuzz.h"

#include "stack/python_snapshot.h"

#define FIRST_MINOR 8
#define MINORS 7

static void look_at_threads(struct memory *memory, const struct python_build *build)
{
	AUTO(python_snapshot_free) struct python_snapshot snapshot = {};

	python_snapshot_take(memory, build, &(struct task_identity){}, &snapshot);
	vec_foreach(thread, &snapshot.threads) {
		python_snapshot_find(&snapshot, thread->id);
		vec_foreach(frame, &thread->frames) {
			const struct code *code = codes_find(&snapshot.codes, frame->code);

			if (code)
				code_line(code, frame->instruction);
		}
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
	struct python_build build = {};

	memcpy(page, data, MIN(size, sizeof(page)));
	memcpy(&build.process.layout, page, sizeof(build.process.layout));
	build.minor = FIRST_MINOR + size % MINORS;
	build.is_free_threaded = size / MINORS % 2;
	memory_add_page(&memory, 0, page);
	look_at_threads(&memory, &build);
	decode_line_table(data, size);
	return 0;
}
