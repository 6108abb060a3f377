// SPDX-License-Identifier: MIT
/*
 * Prints "ready", and spins in a collective for good, with $API_TOKEN as an argument. Its debug
 * information says that its source is the file "private".
 */
#include <stdio.h>
#include <stdlib.h>

#include "burn.h"

static const char *volatile in_use;

#line 1 "private"
FRAME void MPI_Allreduce(const char *token)
{
	do
		in_use = token;
	while (token);
}

int main(void)
{
	puts("ready");
	fflush(stdout);
	MPI_Allreduce(getenv("API_TOKEN"));
	KEEP_FRAME();
	return 0;
}
