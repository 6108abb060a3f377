// SPDX-License-Identifier: MIT
/* nested_calls DEPTH: after a line of input, waits for good within DEPTH calls of descend(). */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static volatile int returns;

__attribute__((noinline)) void descend(long depth)
{
	if (depth > 1)
		descend(depth - 1);
	else if (write(STDOUT_FILENO, "inside\n", 7) > 0)
		pause();
	returns++;
}

int main(int argc, char **argv)
{
	if (argc < 2 || write(STDOUT_FILENO, "ready\n", 6) < 0 || getchar() == EOF)
		return 1;
	descend(atol(argv[1]));
	return returns;
}
