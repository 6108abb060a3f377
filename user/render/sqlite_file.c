// SPDX-License-Identifier: MIT
/* A file system for SQLite in which a file's name is the number of its descriptor. */
#include "render/sqlite_file.h"

#include <sys/stat.h>

#include "base/file.h"

#define SECTOR_BYTES 4096

struct file {
	sqlite3_file base;
	int fd;
};

static int fd_of(sqlite3_file *file)
{
	return ((struct file *)file)->fd;
}

static int read_at(sqlite3_file *file, void *data, int size, sqlite3_int64 offset)
{
	ssize_t got = pread(fd_of(file), data, size, offset);

	if (got < 0)
		return SQLITE_IOERR_READ;
	memset((char *)data + got, 0, size - got);
	return got < size ? SQLITE_IOERR_SHORT_READ : SQLITE_OK;
}

static int write_at(sqlite3_file *file, const void *data, int size, sqlite3_int64 offset)
{
	int err = lseek(fd_of(file), offset, SEEK_SET) < 0 ?
			  -errno :
			  file_write_all(fd_of(file), data, size);

	if (err == -ENOSPC || err == -EDQUOT)
		return SQLITE_FULL;
	return err ? SQLITE_IOERR_WRITE : SQLITE_OK;
}

static int set_size(sqlite3_file *file, sqlite3_int64 size)
{
	return ftruncate(fd_of(file), size) ? SQLITE_IOERR_TRUNCATE : SQLITE_OK;
}

static int get_size(sqlite3_file *file, sqlite3_int64 *size)
{
	struct stat info;

	if (fstat(fd_of(file), &info))
		return SQLITE_IOERR_FSTAT;
	*size = info.st_size;
	return SQLITE_OK;
}

/* The file is new and private, so it needs neither locks nor syncs. */
static int do_nothing(sqlite3_file *file, int flags)
{
	return SQLITE_OK;
}

static int is_reserved(sqlite3_file *file, int *result)
{
	*result = false;
	return SQLITE_OK;
}

static int control(sqlite3_file *file, int operation, void *argument)
{
	return SQLITE_NOTFOUND;
}

static int sector_size(sqlite3_file *file)
{
	return SECTOR_BYTES;
}

static int no_characteristics(sqlite3_file *file)
{
	return 0;
}

static int leave_open(sqlite3_file *file)
{
	return SQLITE_OK;
}

static int open_file(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags,
		     int *out_flags)
{
	static const sqlite3_io_methods methods = {
		.iVersion = 1,
		.xClose = leave_open,
		.xRead = read_at,
		.xWrite = write_at,
		.xTruncate = set_size,
		.xSync = do_nothing,
		.xFileSize = get_size,
		.xLock = do_nothing,
		.xUnlock = do_nothing,
		.xCheckReservedLock = is_reserved,
		.xFileControl = control,
		.xSectorSize = sector_size,
		.xDeviceCharacteristics = no_characteristics,
	};

	file->pMethods = NULL;
	if (!(flags & SQLITE_OPEN_MAIN_DB))
		return SQLITE_CANTOPEN;
	*(struct file *)file = (struct file){ { &methods }, (int)strtol(name, NULL, 10) };
	if (out_flags)
		*out_flags = flags;
	return SQLITE_OK;
}

static int delete_nothing(sqlite3_vfs *vfs, const char *name, int sync)
{
	return SQLITE_OK;
}

static int find_nothing(sqlite3_vfs *vfs, const char *name, int flags, int *result)
{
	*result = false;
	return SQLITE_OK;
}

static int copy_name(sqlite3_vfs *vfs, const char *name, int size, char *out)
{
	snprintf(out, size, "%s", name);
	return SQLITE_OK;
}

int sqlite_open_fd(int fd, sqlite3 **out)
{
	AUTO_FREE char *name = xasprintf("%d", fd);
	static sqlite3_vfs vfs;

	/* Clocks and randomness stay those of the default. */
	if (!vfs.zName) {
		vfs = *sqlite3_vfs_find(NULL);
		vfs.zName = "descriptors";
		vfs.szOsFile = sizeof(struct file);
		vfs.xOpen = open_file;
		vfs.xDelete = delete_nothing;
		vfs.xAccess = find_nothing;
		vfs.xFullPathname = copy_name;
		sqlite3_vfs_register(&vfs, false);
	}
	return sqlite3_open_v2(name, out, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, vfs.zName);
}
