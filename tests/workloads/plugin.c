// SPDX-License-Identifier: MIT
/* A library to load. Built with -DNAME and -DPADDING, copies differ in names and frames alone. */
#include <unistd.h>

#include "burn.h"

#ifndef NAME
#define NAME plugin_leaf
#define PADDING 8
#endif

FRAME static void NAME(double ms)
{
	volatile char locals[PADDING] = {};

	if (ms < 0)
		pause();
	burn(ms);
	locals[0]++;
}

void plugin_run(double ms)
{
	NAME(ms);
	KEEP_FRAME();
}
