// SPDX-License-Identifier: MIT
/*
 * The socket of an interactive session. A request is a subcommand's words; the answer is its
 * output and exit status. Only the user who launched the session can reach it.
 */
#pragma once

#include "base/buffer.h"
#include "cli/options.h"

#define DEFAULT_SESSION "default"

/* A setter for a session's name, a const char *. */
int control_set_name(const struct cli_value *value);

/* Words, each followed by a NUL. */
void words_pack(struct buffer *out, char *const *words);
/* Pointers into @packed, ending with NULL. The caller frees the array. */
char **words_unpack(const struct buffer *packed);

/* Have session @name run @words, waiting a moment if it @may_be_starting. An exit status. */
int control_call(const char *name, const struct buffer *words, bool may_be_starting);

struct control {
	int directory_fd, fd;
	char *file_name; /* NULL unless the socket is ours */
};

/* Logs its failure. Follow it with control_close() in any case. */
int control_listen(struct control *control, const char *name);
/* Give up the name; may be repeated. A request that is being served still gets its answer. */
void control_close(struct control *control);

/* Returns the exit status for a caller whose working directory is @directory. */
typedef int control_handler(void *context, const char *directory, char **words);
/* Serve a waiting request. Whatever @handler prints or logs goes to the caller. */
void control_serve(struct control *control, control_handler *handler, void *context);
