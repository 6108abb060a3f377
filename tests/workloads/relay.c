// SPDX-License-Identifier: MIT
/* relay [NEXT...]: works a moment, and becomes NEXT. -DNAME and -DPADDING make copies differ. */
#include <unistd.h>

#include "burn.h"

#ifndef NAME
#define NAME leaf
#define PADDING 8
#endif

FRAME static void NAME(double ms)
{
	volatile char locals[PADDING] = {};

	burn(ms);
	locals[0]++;
}

FRAME static void middle(void)
{
	NAME(5);
	KEEP_FRAME();
}

FRAME static void outer(void)
{
	middle();
	KEEP_FRAME();
}

int main(int argc, char **argv)
{
	outer();
	return argc > 1 && execv(argv[1], argv + 1);
}
