// SPDX-License-Identifier: MIT
/* Where a run's results go: one named report, or a result directory. */
#pragma once

#include "cli/options.h"

struct results {
	const char *parent; /* --output */
	const char *pattern; /* -o */
	bool force;
	const char *base; /* what they are relative to; NULL: the working directory */

	bool streams; /* "-o -": the report goes to what was stdout */
	char *directory; /* NULL with -o */
	char *report_path;
	int fd;
};

#define RESULTS_INIT     \
	{                \
		.fd = -1 \
	}

/* For a group whose base is a struct results. */
extern const struct cli_option results_options[];

/* Log a usage error in the options. */
int results_check(const struct results *results);
/*
 * For "-o -", and in an agent, take stdout for the report; what else is printed, also by a COMMAND,
 * then goes to stderr. Call it first. Logs a usage error.
 */
int results_claim_stdout(struct results *results);
/* Make the report's file, and its directory. */
int results_create(struct results *results, unsigned int pid);
/* Remove them again, after a run that never began or was cancelled. */
void results_discard(const struct results *results);
/* Fill the directory from the finished report, and print the summary and the path. */
int results_publish(const struct results *results);
void results_close(struct results *results);
