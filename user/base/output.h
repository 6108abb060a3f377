// SPDX-License-Identifier: MIT
/*
 * Result files. They are private, belong to the user who ran sudo, and are never written through
 * a symlink at their own name. Every function logs its own failure.
 */
#pragma once

#include <sys/types.h>

#include "base/util.h"

/* Whether xsys is root on behalf of another user, and who that is. */
bool invoking_user(uid_t *uid, gid_t *gid);

/* A new file, open for reading and writing. An existing one is an error unless @replace. */
int output_create(const char *path, bool replace, int *fd);
/* The same as a stream; a @path that is NULL or "-" gives stdout. */
int output_open(const char *path, bool replace, FILE **out);
/* Close a stream of output_open(), and report any write to it that failed. */
int output_close(FILE *stream, const char *path);

/* Make @path and its parents where they are missing. */
int output_make_directory(const char *path);
/* Make a new "@parent/xsys_@kind_<timestamp>@suffix". The caller frees @path. */
int output_make_result_directory(const char *parent, const char *kind, const char *suffix,
				 char **path);
