// SPDX-License-Identifier: MIT
#include "base/clock.h"
#include "render/html/rows.h"
#include "unit.h"

#define TOO_MANY 1100000

static void test_merged_readings_keep_their_total_mean_and_peak(void **state)
{
	AUTO(page_rows_free) struct page_rows rows = { .holds_readings = true };
	int64_t total = 0, merged_total = 0;

	for (uint32_t i = 0; i < TOO_MANY; i++) {
		uint32_t kind = i % 3, step = i / 3;
		int64_t value = step % 2 ? 300 : 100;

		total += kind == METRIC_COUNTER ? value : 0;
		page_rows_add_merging(&rows, &(struct page_row){ step * NS_PER_MS, NS_PER_MS, value,
								 1, kind, kind });
	}
	page_rows_finish_merging(&rows);
	assert_int_equal(rows.offered, TOO_MANY);
	assert_in_range(rows.list.len, TOO_MANY / 20, TOO_MANY / 2);
	vec_foreach(row, &rows.list) {
		assert_int_equal(row->duration_ns, row->count * NS_PER_MS);
		if (row->kind == METRIC_COUNTER)
			merged_total += row->value;
		else if (row->count % 2 == 0 && row->kind == METRIC_GAUGE)
			assert_in_range(row->value, 199, 201);
		else if (row->count % 2 == 0)
			assert_int_equal(row->value, 300);
	}
	assert_int_equal(merged_total, total);
}

static void test_thinning_keeps_rare_kinds_and_long_events(void **state)
{
	AUTO(page_rows_free) struct page_rows rows = {};
	size_t rare = 0, long_ones = 0;

	for (uint32_t i = 0; i < TOO_MANY; i++) {
		struct page_row row = { i * NS_PER_MS, i % 1000, .kind = i % 1000 == 0 };

		if (page_rows_offer(&rows, &row))
			page_rows_add_longest(&rows, &row);
	}
	page_rows_finish_longest(&rows);
	assert_true(rows.list.len < TOO_MANY);
	vec_foreach(row, &rows.list) {
		rare += row->kind;
		long_ones += row->duration_ns >= 100;
	}
	assert_int_equal(rare, TOO_MANY / 1000);
	assert_int_equal(long_ones, TOO_MANY / 1000 * 900);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_merged_readings_keep_their_total_mean_and_peak),
		cmocka_unit_test(test_thinning_keeps_rare_kinds_and_long_events),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
