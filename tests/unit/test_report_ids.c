// SPDX-License-Identifier: MIT
/* The table of a segment's definitions, against a plain array. */
#include "unit.h"

#include "report/id_table.h"

#define MOST_IDS 300

static void test_gaps_and_repeats_read_as_in_an_array(void **state)
{
	static const char objects[2000];
	const void *expected[MOST_IDS + 2] = {};
	struct id_table table = {};
	uint64_t seed = 1;
	size_t last_id = 0;

	for (size_t step = 0; step < ARRAY_SIZE(objects); step++) {
		if (last_id < MOST_IDS && seeded_below(&seed, 4)) {
			expected[++last_id] = &objects[step];
			id_table_add(&table, (struct definition){ &objects[step] });
		} else {
			size_t next =
				(last_id + MOST_IDS - 10 + seeded_below(&seed, 18)) % MOST_IDS;

			while (last_id > next)
				expected[last_id--] = NULL;
			last_id = next;
			id_table_resume(&table, last_id);
		}
		for (size_t id = 0; id < ARRAY_SIZE(expected); id++)
			assert_ptr_equal(id_table_get(&table, id).object, expected[id]);
		assert_null(id_table_get(&table, UINT64_MAX).object);
	}
	id_table_free(&table);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_gaps_and_repeats_read_as_in_an_array),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
