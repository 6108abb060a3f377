// SPDX-License-Identifier: MIT
/* Bounded reads and whole writes. */
#pragma once

#include "base/buffer.h"

/* Replace @out's content with the first @max_bytes of the file. */
int file_read(int dir_fd, const char *path, size_t max_bytes, struct buffer *out);
/* The same from the start of an open file, which is cheaper for one that is polled. */
int file_reread(int fd, size_t max_bytes, struct buffer *out);
int file_write_all(int fd, const void *data, size_t size);
