// SPDX-License-Identifier: MIT
/* The shared unwind step and its tables, run on this very process and held against backtrace(). */
#include <execinfo.h>
#include <signal.h>
#include <ucontext.h>

#include "stack/raw_stack.h"
#include "stack/walk.h"
#include "target/spaces.h"
#include "unit.h"

#define MAX_FRAMES 256

static void read_context(const ucontext_t *context, struct unwind_cursor *cursor)
{
#ifdef ARCH_X86
	static const int slots[NR_REGISTERS] = { REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI,
						 REG_RDI, REG_RBP, REG_RSP, REG_R8,  REG_R9,
						 REG_R10, REG_R11, REG_R12, REG_R13, REG_R14,
						 REG_R15, REG_RIP };

	for (int i = 0; i < NR_REGISTERS; i++)
		cursor->registers[i] = context->uc_mcontext.gregs[slots[i]];
#else
	memcpy(cursor->registers, (const char *)&context->uc_mcontext + sizeof(uint64_t),
	       sizeof(cursor->registers));
#endif
	cursor->known = ALL_REGISTERS;
}

static __attribute__((noinline)) void compare_with_backtrace(void)
{
	struct spaces *spaces = spaces_new();
	struct memory memory = { .tid = getpid() };
	struct user_context user = {};
	struct native_walk walk = {};
	struct images images = {};
	void *expected[MAX_FRAMES];
	int count = backtrace(expected, MAX_FRAMES);
	ucontext_t context;

	getcontext(&context);
	read_context(&context, &user.cursor);
	walk_native(&(struct view){ &images, spaces_get(spaces, getpid(), 0) }, &memory, &user,
		    &walk);
	assert_int_equal(walk.end, WALK_ROOT);
	/* From the root, since a sanitizer puts frames of its own inside backtrace(). */
	assert_in_range(count - (int)walk.frames.len, 0, 2);
	for (size_t i = 1; i < walk.frames.len; i++)
		assert_int_equal(walk.frames.items[walk.frames.len - i].pc_and_flags &
					 ~NATIVE_FRAME_EXACT,
				 (uintptr_t)expected[count - i]);
	walk_free(&walk);
	memory_free(&memory);
	spaces_free(spaces);
	images_free(&images);
}

static int compare_and_walk(const void *a, const void *b)
{
	compare_with_backtrace();
	return 0;
}

static void test_walk_through_the_c_library(void **state)
{
	qsort((int[]){ 1, 2, 3, 4 }, 4, sizeof(int), compare_and_walk);
}

static void test_walk_through_a_signal_frame(void **state)
{
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = (void *)compare_with_backtrace },
		  NULL);
	raise(SIGUSR1);
}

static void test_rows_of_a_page_say_what_each_address_does(void **state)
{
	struct spaces *spaces = spaces_new();
	struct images images = {};
	struct view view = { &images, spaces_get(spaces, getpid(), 0) };
	struct location at = view_locate(&view, (uintptr_t)getpid);
	uint64_t start = at.address - 4 * CODE_PAGE_BYTES, end = at.address + 4 * CODE_PAGE_BYTES;
	cfi_rows rows = {};

	image_rows(at.image, start, end, &rows);
	assert_true(rows.len > 20);
	for (uint64_t address = start; address < end; address++) {
		size_t row = COUNT_LEADING(rows.len, i, rows.items[i].start <= address) - 1;
		const struct cfi_rule *rule = image_rule(at.image, address);
		struct unwind_rule expected = rule ? rule->compact : (struct unwind_rule){};

		assert_memory_equal(&rows.items[row].rule, &expected, sizeof(expected));
	}
	vec_free(&rows);
	spaces_free(spaces);
	images_free(&images);
}

static void test_a_mapping_is_found_as_it_was_at_the_time(void **state)
{
	static const struct {
		uint64_t address, time_ns;
		const char *path;
		uint64_t offset;
	} cases[] = {
		{ 0x1000, 30, "/old", 0 }, { 0x3000, 15, "/old", 0x2000 },
		{ 0x3000, 30, "/new", 0 }, { 0x4800, 30, "/old", 0x3800 },
		{ 0x5000, 30, NULL },	   { 0xfff, 30, NULL },
	};
	struct space *space = space_new(1, 0);

	space_add(space, &(struct mapping_source){ 0x1000, 0x5000, 0, 1, 1, "/old (deleted)" }, 10);
	space_add(space, &(struct mapping_source){ 0x3000, 0x4000, 0, 1, 2, "/new" }, 20);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct mapping *found = space_find(space, cases[i].address, cases[i].time_ns);

		assert_string_equal(found ? found->file->path : "", cases[i].path ?: "");
		assert_int_equal(found ? cases[i].address - found->start + found->offset : 0,
				 cases[i].offset);
	}
	space_free(space);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_walk_through_the_c_library),
		cmocka_unit_test(test_walk_through_a_signal_frame),
		cmocka_unit_test(test_rows_of_a_page_say_what_each_address_does),
		cmocka_unit_test(test_a_mapping_is_found_as_it_was_at_the_time),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
