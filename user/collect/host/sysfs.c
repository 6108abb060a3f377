// SPDX-License-Identifier: MIT
#include "collect/host/sysfs.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>

#include "base/text.h"

#define FORMAT_PATH(path, format)                            \
	do {                                                 \
		va_list args;                                \
		va_start(args, format);                      \
		vsnprintf(path, sizeof(path), format, args); \
		va_end(args);                                \
	} while (0)

int sysfs_open(const char *format, ...)
{
	char path[PATH_MAX];

	FORMAT_PATH(path, format);
	return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

struct sysfs_text sysfs_read(const char *format, ...)
{
	struct sysfs_text raw = {}, out = {};
	char path[PATH_MAX];

	FORMAT_PATH(path, format);

	AUTO_CLOSE int fd = sysfs_open("%s", path);

	if (fd >= 0 && read(fd, raw.text, sizeof(raw.text) - 1) > 0)
		snprintf(out.text, sizeof(out.text), "%s", text_trim(raw.text));
	return out;
}
