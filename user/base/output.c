// SPDX-License-Identifier: MIT
#include "base/output.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"

static bool id_from_environment(const char *name, uint64_t *id)
{
	const char *text = getenv(name);

	return text && !parse_uint(text, id) && *id < UINT32_MAX;
}

bool invoking_user(uid_t *uid, gid_t *gid)
{
	uint64_t user, group;

	if (geteuid() != 0 || !id_from_environment("SUDO_UID", &user) ||
	    !id_from_environment("SUDO_GID", &group) || user == 0)
		return false;
	*uid = user;
	*gid = group;
	return true;
}

static void hand_over(int fd, const char *path)
{
	uid_t uid;
	gid_t gid;

	if (invoking_user(&uid, &gid) && fchown(fd, uid, gid))
		log_warning("%s stays root's: %s", path, strerror(errno));
}

int output_create(const char *path, bool replace, int *fd)
{
	struct stat old;

	if (replace && !lstat(path, &old)) {
		/* A device or a pipe is a destination, not an old result. */
		if (S_ISCHR(old.st_mode) || S_ISFIFO(old.st_mode)) {
			*fd = open(path, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
			return *fd < 0 ? log_fail(-errno, "cannot open %s: %m", path) : 0;
		}
		if (unlink(path))
			return log_fail(-errno, "cannot replace %s: %m", path);
	}

	int created = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (created < 0 && errno == EEXIST)
		return log_fail(-EEXIST, "%s exists; choose another name, or pass --force", path);
	if (created < 0)
		return log_fail(-errno, "cannot create %s: %m; choose a writable directory", path);
	hand_over(created, path);
	*fd = created;
	return 0;
}

int output_open(const char *path, bool replace, FILE **out)
{
	int fd = -1;

	if (!path || streq(path, "-") || streq(path, "/dev/stdout")) {
		*out = stdout;
		return 0;
	}

	int err = output_create(path, replace, &fd);

	if (err)
		return err;
	*out = fdopen(fd, "w");
	if (!*out) {
		err = log_fail(-errno, "cannot open %s: %m", path);
		close(fd);
	}
	return err;
}

int output_close(FILE *stream, const char *path)
{
	bool is_stdout = stream == stdout;
	int err = fflush(stream) || ferror(stream) ? -(errno ?: EIO) : 0;

	if (!is_stdout && fclose(stream) && !err)
		err = -errno;
	if (err)
		log_error("cannot write %s: %s", is_stdout ? "to stdout" : path, strerror(-err));
	return err;
}

static int make_one_directory(const char *path)
{
	if (mkdir(path, 0700))
		return -errno;

	AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0)
		return -errno;
	hand_over(fd, path);
	return 0;
}

static int refuse_directory(const char *path, int err)
{
	return log_fail(err, "cannot create directory %s: %s; give --output a writable directory",
			path, strerror(-err));
}

int output_make_directory(const char *path)
{
	size_t len = strlen(path);

	for (size_t end = 1; end <= len; end++) {
		if (end < len && path[end] != '/')
			continue;

		AUTO_FREE char *prefix = xstrndup(path, end);
		int err = make_one_directory(prefix);

		if (err && err != -EEXIST)
			return refuse_directory(prefix, err);
	}
	return 0;
}

int output_make_result_directory(const char *parent, const char *kind, const char *suffix,
				 char **path)
{
	int err = output_make_directory(parent);

	while (!err) {
		char *name = xasprintf("%s%s%s_%s_%s%s", parent, ends_with(parent, "/") ? "" : "/",
				       program_name(), kind, clock_timestamp(clock_wall_ns()).text,
				       suffix);

		err = make_one_directory(name);
		if (!err) {
			*path = name;
			break;
		}
		/* Another xsys took this millisecond. */
		err = err == -EEXIST ? 0 : refuse_directory(name, err);
		free(name);
		clock_sleep(NS_PER_MS);
	}
	return err;
}
