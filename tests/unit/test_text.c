// SPDX-License-Identifier: MIT
/* What people type, and what targets are called. */
#include "unit.h"

#include <locale.h>
#include <wchar.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

static void test_numbers_parse_or_say_why_not(void **state)
{
	static const struct {
		int (*parse)(const char *, uint64_t *);
		const char *text;
		uint64_t value;
		int err;
	} cases[] = {
		{ parse_uint, " 42 ", 42 },
		{ parse_uint, "010", 10 },
		{ parse_uint, "18446744073709551615", UINT64_MAX },
		{ parse_uint, "18446744073709551616", 0, -ERANGE },
		{ parse_uint, "-1", 0, -EINVAL },
		{ parse_uint, "1 2", 0, -EINVAL },
		{ parse_uint, "", 0, -EINVAL },
		{ parse_duration, "10", 10 * NS_PER_S },
		{ parse_duration, "0.1", 100 * NS_PER_MS },
		{ parse_duration, "500 MS", 500 * NS_PER_MS },
		{ parse_duration, "1.5m", 90 * NS_PER_S },
		{ parse_duration, "30d", NS_PER_S * 30 * 86400 },
		{ parse_duration, "999999999d", 0, -ERANGE },
		{ parse_duration, "1e3", 0, -EINVAL },
		{ parse_duration, "0x10", 0, -EINVAL },
		{ parse_duration, "nan", 0, -EINVAL },
		{ parse_duration, "-5", 0, -EINVAL },
		{ parse_duration, "1,5", 0, -EINVAL },
		{ parse_duration, "1.2.3", 0, -EINVAL },
		{ parse_duration, "ms", 0, -EINVAL },
		{ parse_size, "200M", 200 << 20 },
		{ parse_size, "1.5 kib", 1536 },
		{ parse_size, "5X", 0, -EINVAL },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint64_t value = 0;

		assert_int_equal(cases[i].parse(cases[i].text, &value), cases[i].err);
		assert_int_equal(value, cases[i].value);
	}
}

static void assert_reads_back(struct formatted text, int (*parse)(const char *, uint64_t *),
			      uint64_t value)
{
	uint64_t parsed = 0;

	assert_int_equal(parse(text.text, &parsed), 0);
	assert_in_range(parsed, value - value / 20, value + value / 20);
}

static void test_formatted_values_parse_back(void **state)
{
	uint64_t seed = 1;

	for (int i = 0; i < 5000; i++) {
		uint64_t value = seeded_bits(&seed, 60);

		assert_reads_back(format_duration(value), parse_duration, value);
		assert_reads_back(format_size(value), parse_size, value);
	}
	assert_string_equal(format_count(999).text, "999");
	assert_string_equal(format_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
}

static void test_printable_text_keeps_only_harmless_characters(void **state)
{
	static const char *const cases[][2] = {
		{ "训练 é 🙂", "训练 é 🙂" },
		{ "a\033[2J\r\n\177", "a?[2J???" },
		{ "\xc2\x9b", "??" }, /* CSI in one character */
		{ "\xe2\x80\xa8", "???" }, /* a line separator */
		{ "\xc0\xaf", "??" }, /* overlong */
		{ "\xed\xa0\x80", "???" }, /* a surrogate */
		{ "\xf4\x90\x80\x80", "????" },
		{ "cut \xe8\xae", "cut ??" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_FREE char *text = xstrdup(cases[i][0]);

		text_make_printable(text);
		assert_string_equal(text, cases[i][1]);
	}
}

static void test_any_bytes_become_what_libc_takes_for_utf8(void **state)
{
	uint64_t seed = 3;

	assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
	for (int round = 0; round < 5000; round++) {
		char text[13] = {};

		for (size_t i = 0; i + 1 < sizeof(text); i++)
			text[i] = (char)(seeded_next(&seed) | (i % 3 ? 0x80 : 0));
		text_make_utf8(text, sizeof(text) - 1);
		assert_int_equal(strlen(text), sizeof(text) - 1);
		assert_int_not_equal(mbstowcs(NULL, text, 0), (size_t)-1);
	}
	setlocale(LC_CTYPE, "C");
}

static void test_text_is_shortened_between_characters(void **state)
{
	char printed[32] = "";
	FILE *out = fmemopen(printed, sizeof(printed), "w");

	assert_int_equal(text_print(out, "éééééééé", 5), 5);
	fclose(out);
	assert_string_equal(printed, "éé...");
}

static void test_the_nearest_name_is_offered(void **state)
{
	static const char *const names[] = { "os", "cpu", "offcpu", "memory", "power" };
	static const char *const cases[][2] = { { "memroy", "memory" },
						{ "mem", "memory" },
						{ "OFF-CPU", "offcpu" },
						{ "cpus", "cpu" } };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct nearest nearest = { .typed = cases[i][0] };

		for (size_t name = 0; name < ARRAY_SIZE(names); name++)
			nearest_offer(&nearest, names[name]);
		assert_string_equal(nearest.best, cases[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_numbers_parse_or_say_why_not),
		cmocka_unit_test(test_formatted_values_parse_back),
		cmocka_unit_test(test_printable_text_keeps_only_harmless_characters),
		cmocka_unit_test(test_any_bytes_become_what_libc_takes_for_utf8),
		cmocka_unit_test(test_text_is_shortened_between_characters),
		cmocka_unit_test(test_the_nearest_name_is_offered),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
