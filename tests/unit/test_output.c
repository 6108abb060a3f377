// SPDX-License-Identifier: MIT
#include <sys/wait.h>

#include "base/output.h"
#include "unit.h"

#define WRITERS 4
#define ROUNDS 5000

static int replace_often(const char *path)
{
	for (int round = 0; round < ROUNDS; round++) {
		AUTO_CLOSE int fd = -1;

		if (output_create(path, true, &fd))
			return 1;
	}
	return 0;
}

/* As do two requests for the stacks of one rank. */
static void test_writers_can_replace_one_file_at_once(void **state)
{
	char directory[] = "/tmp/xsys-output-XXXXXX";
	int failures = 0;

	assert_non_null(mkdtemp(directory));

	AUTO_FREE char *path = xasprintf("%s/result", directory);

	for (int i = 0; i < WRITERS; i++) {
		pid_t pid = fork();

		assert_true(pid >= 0);
		if (!pid)
			_exit(replace_often(path));
	}
	for (int status; wait(&status) > 0;)
		failures += status != 0;
	assert_int_equal(unlink(path) ?: rmdir(directory), 0);
	assert_int_equal(failures, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_writers_can_replace_one_file_at_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
