// SPDX-License-Identifier: MIT
#include "cli/commands.h"

static int run(int argc, char **argv)
{
	return EXIT_FAILED;
}

const struct cli_command status_command = { .name = "status", .summary = "", .run = run };
