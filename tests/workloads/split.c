// SPDX-License-Identifier: MIT
/* split CPU_MS DEPTH [COPIES]: works 70:30 in two functions, DEPTH frames down; or runs COPIES that
 * do. */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

FRAME static void seventy(long unit)
{
	count_down(7 * unit);
}

FRAME static void thirty(long unit)
{
	count_down(3 * unit);
}

FRAME static void descend(int depth, double ms)
{
	volatile char locals[40] = {};

	if (depth > 1)
		descend(depth - 1, ms);
	else
		BURN_MS(ms) {
			/* Uneven, so that it cannot fall in step with the sampling. */
			long unit = 10000 + random() % 20000;

			seventy(unit);
			thirty(unit);
		}
	locals[0]++;
}

int main(int argc, char **argv)
{
	if (argc == 3)
		descend(atoi(argv[2]), atof(argv[1]));
	for (int copies = argc == 4 ? atoi(argv[3]) : 0; copies; copies--) {
		if (!fork())
			_exit(execl(argv[0], argv[0], argv[1], argv[2], NULL));
		wait(NULL);
	}
	return 0;
}
