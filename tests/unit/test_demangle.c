// SPDX-License-Identifier: MIT
#include "stack/demangle.h"
#include "unit.h"

static void test_names(void **state)
{
	static const struct {
		const char *name, *expected;
	} cases[] = {
		{ "main", "main" },
		{ "_ZN2at6native3addERKNS_6TensorE", "at::native::add" },
		{ "_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write" },
		/* It refers to a substitution that does not exist. */
		{ "_ZN3c1012function_refIS9_9bernoulliE", "c10::function_ref<... bernoulli>" },
		{ "_ZN99short", "<...>" },
		{ "_ZN10abcdefghij10abcdefghij10abcdefghij10abcdefghijE", "abcdefghij::abcdefghij::"
									  "abcdefghij::abc" },
	};
	char out[40];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		demangle(cases[i].name, out, sizeof(out));
		assert_string_equal(out, cases[i].expected);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(test_names) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
