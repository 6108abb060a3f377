// SPDX-License-Identifier: MIT
/* Finding and reading the small files of /sys. */
#pragma once

#include <glob.h>

#include "base/util.h"

/* The paths that match a pattern, with "cpu2" before "cpu10". */
glob_t sysfs_glob(const char *format, ...) PRINTF_LIKE(1);
#define AUTO_GLOB AUTO(globfree)
#define glob_foreach(path, paths) for (char **path = (paths)->gl_pathv; (path) && *(path); (path)++)

/* A descriptor, or -1. */
int sysfs_open(const char *format, ...) PRINTF_LIKE(1);

/* A file's trimmed text, which is empty if it cannot be read. */
struct sysfs_text {
	char text[256];
};
struct sysfs_text sysfs_read(const char *format, ...) PRINTF_LIKE(1);
