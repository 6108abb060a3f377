// SPDX-License-Identifier: MIT
#include "unit.h"

#include "kernel/features.h"

static void test_kernels_that_lock_in_usercopy_are_known(void **state)
{
	static const struct {
		const char *release, *version;
		bool locks;
	} cases[] = {
		{ "5.15.0-91-generic", "#101-Ubuntu SMP", false },
		{ "5.19", "#1", true },
		{ "6.1.25", "#1", true },
		{ "6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)", true },
		{ "6.1.0-10-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.37-1 (2023-07-03)", false },
		{ "6.1.300+", "#1", false },
		{ "6.2.0-39-generic", "#40-Ubuntu SMP", true },
		{ "6.4.0", "#1", false },
		{ "6.12.9+deb12-cloud-amd64", "#1 SMP Debian 6.12.9-1~deb12u1", false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_int_equal(kernel_release_locks_in_usercopy(cases[i].release,
								  cases[i].version),
				 cases[i].locks);
}

static void test_features_are_disabled_by_whole_names(void **state)
{
	setenv("XSYS_WITHOUT", "SOCK_length , irq_user_reads", true);
	assert_false(kernel_has_sock_length());
	assert_false(kernel_reads_user_memory_safely_in_interrupts());
	assert_true(kernel_feature_disabled("sock_length"));
	assert_false(kernel_feature_disabled("sock"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_kernels_that_lock_in_usercopy_are_known),
		cmocka_unit_test(test_features_are_disabled_by_whole_names),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
