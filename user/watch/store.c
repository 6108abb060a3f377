// SPDX-License-Identifier: MIT
#include "watch/store.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/output.h"
#include "base/units.h"
#include "base/vec.h"
#include "report/chunk.h"

#define REPORT_PATTERN "?sys_watch_[0-9]*" REPORT_SUFFIX
/* One share of the budget is kept for the open file, and one for the next dump. */
#define SHARES 8
/* A directory with this file is the watch's own, to count and to remove. */
#define STORE_MARK ".xsys-watch"
#define RETRY_NS NS_PER_S
#define JITTER_NS (100 * NS_PER_MS)
#define MAX_DEPTH 16
/* An xsys that was killed lets go of the lock only when its last file has been closed. */
#define LOCK_WAIT_NS (3 * NS_PER_S)

struct entry {
	char *name; /* NULL once removed */
	uint64_t bytes, modified_ns;
	bool is_report;
};
typedef VEC(struct entry) entry_list;

static DIR *open_directory(int parent_fd, const char *name)
{
	int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	return fd < 0 ? NULL : fdopendir(fd);
}

static const char *next_name(DIR *directory)
{
	for (const struct dirent *entry; directory && (entry = readdir(directory));)
		if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
			return entry->d_name;
	if (directory)
		closedir(directory);
	return NULL;
}

/* By descriptors, and never through a symlink: the directory may belong to a user. */
static uint64_t walk(int parent_fd, const char *name, bool remove, int depth)
{
	struct stat status;

	if (fstatat(parent_fd, name, &status, AT_SYMLINK_NOFOLLOW))
		return 0;

	bool is_directory = S_ISDIR(status.st_mode);
	DIR *directory = is_directory && depth < MAX_DEPTH ? open_directory(parent_fd, name) : NULL;
	uint64_t bytes = roundup(status.st_size, 4096);

	for (const char *child; directory && (child = next_name(directory));)
		bytes += walk(dirfd(directory), child, remove, depth + 1);
	if (remove)
		unlinkat(parent_fd, name, is_directory ? AT_REMOVEDIR : 0);
	return bytes;
}

static int compare_ages(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	return COMPARE(a->modified_ns, b->modified_ns) ?: strcmp(a->name, b->name);
}

static bool is_marked(int parent_fd, const char *name)
{
	AUTO_CLOSE int fd = openat(parent_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	return fd >= 0 && !faccessat(fd, STORE_MARK, F_OK, 0);
}

/* The oldest first. */
static void list_own(int directory_fd, entry_list *out)
{
	DIR *directory = open_directory(directory_fd, ".");

	for (const char *name; (name = next_name(directory));) {
		struct stat status;

		if (fstatat(directory_fd, name, &status, AT_SYMLINK_NOFOLLOW))
			continue;

		bool is_report = S_ISREG(status.st_mode) && !fnmatch(REPORT_PATTERN, name, 0);

		if (!is_report && !is_marked(directory_fd, name))
			continue;
		vec_push(out,
			 (struct entry){ xstrdup(name), walk(directory_fd, name, false, 0),
					 status.st_mtim.tv_sec * NS_PER_S + status.st_mtim.tv_nsec,
					 is_report });
	}
	vec_sort(out, compare_ages);
}

static void entry_list_free(entry_list *entries)
{
	vec_foreach(entry, entries)
		free(entry->name);
	vec_free(entries);
}

/* Remove the oldest of a kind, but never its newest. Returns the bytes. */
static uint64_t remove_oldest(const struct store *store, entry_list *entries, bool is_report)
{
	struct entry *oldest = NULL;

	vec_foreach(entry, entries) {
		if (!entry->name || entry->is_report != is_report)
			continue;
		if (!oldest) {
			oldest = entry;
			continue;
		}
		log_debug("removing %s", oldest->name);
		walk(store->directory_fd, oldest->name, true, 0);
		free(oldest->name);
		oldest->name = NULL;
		return MAX(oldest->bytes, 1);
	}
	return 0;
}

/* What all but the open file may take. */
static uint64_t room_bytes(const struct store *store)
{
	return store->max_bytes / SHARES * (SHARES - 2);
}

void store_prune(struct store *store)
{
	AUTO(entry_list_free) entry_list entries = {};
	uint64_t bytes[2] = {}; /* of directories, and of reports */

	list_own(store->directory_fd, &entries);
	vec_foreach(entry, &entries)
		if (!store->name || !streq(entry->name, store->name))
			bytes[entry->is_report] += entry->bytes;
	while (bytes[0] + bytes[1] > room_bytes(store)) {
		/* Dumps are rare and precious, so they go only if they are the larger part. */
		bool is_report = bytes[1] >= bytes[0];
		uint64_t freed = remove_oldest(store, &entries, is_report);

		if (!freed && !(freed = remove_oldest(store, &entries, is_report = !is_report)))
			break;
		bytes[is_report] -= MIN(freed, bytes[is_report]);
	}
	store->closed_bytes = bytes[0] + bytes[1];
}

bool store_owns(const struct store *store, const char *name)
{
	return is_marked(store->directory_fd, name);
}

bool store_is_too_large(const struct store *store, const char *name)
{
	return walk(store->directory_fd, name, false, 0) > store->max_bytes / SHARES;
}

static char *new_name(void)
{
	return xasprintf("%s_watch_%s" REPORT_SUFFIX, program_name(),
			 clock_timestamp(clock_wall_ns()).text);
}

static int lock(const struct store *store)
{
	uint64_t deadline_ns = clock_now_ns() + LOCK_WAIT_NS;

	/* Some network file systems cannot lock a directory; that is no reason to refuse. */
	while (flock(store->directory_fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
		if (clock_now_ns() > deadline_ns)
			return log_fail(-EBUSY,
					"another watch writes to %s; give --output a "
					"directory of its own",
					store->directory);
		clock_sleep(10 * NS_PER_MS);
	}
	return 0;
}

static bool is_full_disk(int err)
{
	return err == -ENOSPC || err == -EDQUOT;
}

int store_open(struct store *store)
{
	int err = output_open_directory(store->directory, &store->directory_fd);

	if (err)
		return err;
	store->path = realpath(store->directory, NULL);
	if (!store->path)
		return log_fail(-errno, "cannot open %s: %m; give --output a directory",
				store->directory);
	err = lock(store);
	if (err)
		return err;
	store_prune(store);
	store->name = new_name();
	store->opened_ns = clock_now_ns();
	store->fd = output_create_at(store->directory_fd, store->name);
	if (store->fd < 0 && !is_full_disk(store->fd))
		return log_fail(store->fd,
				"cannot write in %s: %s; give --output a writable "
				"directory",
				store->directory, strerror(-store->fd));
	return 0;
}

/* Returns its size. One without a whole chunk would only make readers warn. */
static uint64_t close_file(struct store *store)
{
	AUTO(chunk_scanner_deinit) struct chunk_scanner scanner = {};
	AUTO_CLOSE int fd = take_fd(&store->fd);
	AUTO_FREE char *name = store->name;
	off_t size = lseek(fd, 0, SEEK_END);
	struct chunk chunk;

	store->name = NULL;
	if (fd < 0)
		return 0;
	if (size > (off_t)sizeof(struct report_header) && !lseek(fd, 0, SEEK_SET) &&
	    !chunk_scanner_init(&scanner, fd, name) && chunk_scanner_next(&scanner, &chunk) > 0)
		return size;
	unlinkat(store->directory_fd, name, 0);
	return 0;
}

void store_close(struct store *store)
{
	close_file(store);
	cleanup_close(&store->directory_fd);
	free(store->path);
}

/* The present matters more than the past, unless someone else takes whatever we free. */
static void yield_to_full_disk(struct store *store)
{
	AUTO(entry_list_free) entry_list entries = {};

	if (store->freed_bytes)
		return;
	list_own(store->directory_fd, &entries);
	vec_foreach(entry, &entries)
		if (store->name && streq(entry->name, store->name))
			entry->is_report = false;
	store->freed_bytes = remove_oldest(store, &entries, true) / 2;
}

static void rotate(struct store *store, struct report_writer *report, int write_error)
{
	char *name = new_name();
	int fd = output_create_at(store->directory_fd, name);

	store->opened_ns = clock_now_ns();
	/* Without a new file, the old one is better than none. */
	if (fd < 0 && !write_error) {
		log_warning("cannot make a file in %s: %s", store->path, strerror(-fd));
		free(name);
		return;
	}
	report_switch_file(report, fd);

	uint64_t written = close_file(store);

	store->freed_bytes -= MIN(store->freed_bytes, written);
	store->fd = fd;
	store->name = name;
	store->rotations += !!written;
	if (is_full_disk(write_error))
		yield_to_full_disk(store);
	if (written)
		store_prune(store);
}

static void note_health(struct store *store, int write_error)
{
	uint64_t now_ns = clock_now_ns();

	if (write_error)
		store->failed_ns = now_ns;
	if (write_error && !store->failing_since_ns) {
		log_warning("cannot write to %s: %s; reports have a gap until there is room, and "
			    "all else goes on",
			    store->path, strerror(-write_error));
		store->failing_since_ns = now_ns;
	} else if (!write_error && store->failing_since_ns &&
		   now_ns - store->failed_ns > 3 * RETRY_NS) {
		log_info("writing to %s again, after %s", store->path,
			 format_duration(store->failed_ns - store->failing_since_ns).text);
		store->failing_since_ns = 0;
	}
}

void store_maintain(struct store *store, struct report_writer *report)
{
	int write_error = store->fd < 0 ? store->fd : report_error(report);
	uint64_t age_ns = clock_now_ns() - store->opened_ns + JITTER_NS;

	note_health(store, write_error);
	if (age_ns < RETRY_NS)
		return;
	store->write_errors += !!write_error;
	if (write_error || age_ns >= store->rotate_ns ||
	    report_file_bytes(report) >= store->max_bytes / SHARES)
		rotate(store, report, write_error);
}

int store_mark(const char *directory)
{
	AUTO_FREE char *path = xasprintf("%s/" STORE_MARK, directory);
	AUTO_CLOSE int fd = -1;

	return output_create(path, true, &fd);
}

/* With @fd < 0, only find the first segment that reaches @since_ns. */
static int copy_segments(int in, const char *name, uint64_t since_ns, uint64_t max_bytes,
			 uint32_t *first, int fd)
{
	uint64_t bytes = sizeof(struct report_header);
	AUTO(chunk_scanner_deinit) struct chunk_scanner scanner = {};
	struct chunk chunk;
	int err = 0;

	if (lseek(in, 0, SEEK_SET) || chunk_scanner_init(&scanner, in, name))
		return 0;
	while (!err && bytes < max_bytes && chunk_scanner_next(&scanner, &chunk) > 0) {
		bytes += sizeof(chunk.header) + chunk.header.packed_bytes;
		if (chunk.header.end_ns >= since_ns)
			*first = MIN(*first, chunk.header.segment);
		if (fd >= 0 && chunk.header.segment >= *first)
			err = chunk_write(fd, &chunk);
	}
	return err;
}

int store_copy_since(const struct store *store, const struct report_writer *report,
		     uint64_t since_ns, int fd)
{
	AUTO_CLOSE int directory_fd = open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO(entry_list_free) entry_list entries = {};
	int err = chunk_write_file_header(fd);

	list_own(directory_fd, &entries);
	vec_foreach(entry, &entries) {
		if (err || !entry->is_report || entry->modified_ns < since_ns || !entry->bytes)
			continue;

		AUTO_CLOSE int in = openat(directory_fd, entry->name,
					   O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
		bool is_open = streq(entry->name, store->name);
		uint64_t max_bytes = is_open ? report_file_bytes(report) : UINT64_MAX;
		uint32_t first = UINT32_MAX;

		/* A segment is copied whole, since its later chunks need the first. */
		copy_segments(in, entry->name, since_ns, max_bytes, &first, -1);
		err = copy_segments(in, entry->name, since_ns, max_bytes, &first, fd);
		/* The rest began after the fork. Names cannot tell, since local time can go back.
		 */
		if (is_open)
			break;
	}
	return err;
}
