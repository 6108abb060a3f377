// SPDX-License-Identifier: MIT
/* The syntax of rank sets, such as "0,3-7". */
#include "unit.h"

#include "base/ranges.h"

#define WINDOW 200

static void test_ranges_hold_what_was_written(void **state)
{
	for (uint64_t round = 0, seed = 2; round < 300; round++) {
		AUTO_BUFFER struct buffer text = {};
		bool members[64] = {};
		id_ranges ranges = {};

		for (uint64_t left = 1 + seeded_below(&seed, 5); left; left--) {
			int first = (int)seeded_below(&seed, 56);
			int last = first + (int)seeded_below(&seed, 8);

			buffer_printf(&text, "%s%d",
				      text.len	? " , " :
				      round % 2 ? "[" :
						  "",
				      first);
			if (last > first)
				buffer_printf(&text, "-%d", last);
			memset(members + first, true, last - first + 1);
		}
		buffer_append(&text, "]", round % 2);
		assert_int_equal(ranges_parse(text.data, &ranges), 0);
		for (int id = -1; id < 64; id++)
			assert_int_equal(ranges_contain(&ranges, id), id >= 0 && members[id]);
		vec_free(&ranges);
	}
}

static void test_bad_ranges_are_refused(void **state)
{
	static const char *const cases[] = { "",   "[]",    "1,", "7-3",       "-1",
					     "1-", "1-2-3", "[1", "2147483648" };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		id_ranges ranges = {};

		assert_int_equal(ranges_parse(cases[i], &ranges), -EINVAL);
		vec_free(&ranges);
	}
}

/* Returns how many of the ids from @base on it added, one by one or in spans. */
static size_t add_any(uint64_t *seed, uint32_t base, bool *members, id_ranges *ranges)
{
	size_t count = 0;

	for (uint32_t at = seeded_below(seed, 3), len; at < WINDOW;
	     at += len + seeded_bits(seed, 5)) {
		len = 1 + seeded_bits(seed, 4);
		len = MIN(len, WINDOW - at);
		if (len > 1) {
			ranges_add_span(ranges, base + at, base + at + len);
		} else {
			assert_true(ranges_add(ranges, base + at));
			assert_false(ranges_add(ranges, base + at));
		}
		memset(members + at, true, len);
		count += len;
	}
	return count;
}

static void test_what_is_formatted_parses_to_the_same_set(void **state)
{
	for (uint64_t round = 0, seed = 3; round < 1000; round++) {
		uint32_t base = round % 10 ? seeded_bits(&seed, 30) :
					     (uint32_t)INT32_MAX - WINDOW + 1;
		AUTO_BUFFER struct buffer text = {};
		id_ranges written = {}, read = {};
		bool members[WINDOW] = {};
		size_t count = add_any(&seed, base, members, &written), runs = 0;

		ranges_format(&text, &written, 0);
		assert_int_equal(ranges_parse(text.data, &read), 0);
		assert_int_equal(ranges_count(&read), count);
		for (int at = 0; at < WINDOW; at++) {
			assert_int_equal(ranges_contain(&read, (int64_t)base + at), members[at]);
			runs += members[at] && (!at || !members[at - 1]);
		}
		/* Neighbours are always joined, so a set has one spelling. */
		assert_int_equal(read.len, runs);
		vec_free(&written);
		vec_free(&read);
	}
}

static void test_a_long_set_is_cut_visibly(void **state)
{
	static const char *const texts[] = { "0,3-7,9", "0,...", "0,3-7,...", "0,3-7,9" };
	id_ranges ranges = {};

	assert_int_equal(ranges_parse(texts[0], &ranges), 0);
	for (size_t most = 0; most < ARRAY_SIZE(texts); most++) {
		AUTO_BUFFER struct buffer text = {};

		ranges_format(&text, &ranges, most);
		assert_string_equal(text.data, texts[most]);
	}
	vec_free(&ranges);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_ranges_hold_what_was_written),
		cmocka_unit_test(test_bad_ranges_are_refused),
		cmocka_unit_test(test_what_is_formatted_parses_to_the_same_set),
		cmocka_unit_test(test_a_long_set_is_cut_visibly),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
