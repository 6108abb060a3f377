// SPDX-License-Identifier: MIT
/* The options of a session's subcommands, and how those of "start" go over those of "launch". */
#pragma once

#include "cli/recorder.h"

/* A plan, with the words that its options point into. */
struct order {
	struct plan plan;
	const char *session;
	struct buffer launch_text, start_text;
	char **launch_words, **start_words;
	char *directory;
};

struct order *order_new(void);
void order_free(struct order *order);

/* As cli_parse(), with the options that @command takes. */
bool order_parse(const struct cli_command *command, char **words, struct order *order,
		 struct cli_operands *operands);
/* The same for "launch", from a copy of its packed words. */
bool order_parse_launch(struct order *order, const struct buffer *text,
			struct cli_operands *command);
/*
 * One collection: that of "launch", changed by the @words that "start" got in @directory.
 * NULL after a logged usage error.
 */
struct order *order_for_start(const struct buffer *launch_text, char **words, const char *directory,
			      bool *changes_settings);
