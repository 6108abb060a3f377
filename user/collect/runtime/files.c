// SPDX-License-Identifier: MIT
/* The files that have something to probe: each is read once, and held open while it is probed. */
#include <fcntl.h>
#include <inttypes.h>

#include "base/deadline.h"
#include "collect/runtime/runtime_collector.h"
#include "runtime/search.h"

#define MAX_FILES 256
#define NOTHING_TO_PROBE 1

struct open_job {
	const struct collect_settings *settings;
	struct runtime_file file;
	uint32_t pid; /* that maps it, or 0 */
	uint64_t start, end, inode;
	bool is_given; /* by --runtime-lib */
};

static int open_target_file(struct open_job *job)
{
	uint32_t tid = job->pid ? proc_live_thread(job->pid) : 0;
	AUTO_FREE char *mapped =
		xasprintf("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, tid, job->start, job->end);
	AUTO_FREE char *rooted = xasprintf("/proc/%u/root%s", tid, job->file.path);
	const char *places[] = { mapped, rooted, job->file.path };

	for (size_t i = tid ? 0 : 2; i < ARRAY_SIZE(places); i++) {
		AUTO_CLOSE int fd = open_regular_file(places[i], true, &job->file.identity);

		/* Our own file by that name may be another. */
		if (fd >= 0 && (i < 2 || !tid || job->file.identity.st_ino == job->inode))
			return take_fd(&fd);
	}
	return -ENOENT;
}

static bool is_general(const char *path)
{
	static const char *const places[] = { "/usr/lib", "/usr/bin/", "/usr/sbin/", "/lib",
					      "/bin/" };
	static const char *const names[] = { "libc.",	  "libm.",  "libstdc++.",
					     "libpython", "python", "ld-" };
	bool found = false;

	for (size_t i = 0; i < ARRAY_SIZE(places); i++)
		found |= starts_with(path, places[i]);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		found |= starts_with(path_basename(path), names[i]);
	return found;
}

static int read_file(void *argument)
{
	struct open_job *job = argument;
	struct runtime_file *file = &job->file;
	const char *name = path_basename(file->path);
	uint32_t types = job->settings->types;
	struct elf_file elf;
	int fd = open_target_file(job), err = fd < 0 ? fd : elf_file_open(&elf, fd);

	if (err)
		return err;
	sites_find(&elf, job->is_given && !runtime_types_of_file(name, RUNTIME_TYPES) ? NULL : name,
		   types, &file->sites);
	file->is_general = !file->sites.list.len && is_general(file->path);
	vec_foreach(probe, &job->settings->probes)
		if (user_probe_has_file(probe, name))
			sites_add_user_probe(&elf, probe, &file->sites);
	vec_foreach(site, &file->sites.list)
		file->types |= TYPE_BIT(site->library->api);
	file->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	elf_file_close(&elf);
	return 0;
}

static void file_deinit(struct runtime_file *file)
{
	vec_free(&file->attachments);
	vec_free(&file->sites.list);
	cleanup_close(&file->fd);
}

/* NULL if it has nothing to probe. */
static struct runtime_file *open_file(struct runtime *runtime, struct open_job *job,
				      const char *path)
{
	job->settings = runtime->session->settings;
	snprintf(job->file.path, sizeof(job->file.path), "%s", path);

	int err = deadline_call(read_file, job, sizeof(*job), clock_now_ns() + FILE_TIMEOUT_NS);

	if (err && (job->pid || err == -ETIMEDOUT))
		session_warn(runtime->session, "probes",
			     "cannot read %s: %s; its calls are missing", path, strerror(-err));
	if (err)
		return NULL;
	vec_foreach(known, &runtime->files) {
		if ((*known)->identity.st_dev == job->file.identity.st_dev &&
		    (*known)->identity.st_ino == job->file.identity.st_ino) {
			file_deinit(&job->file);
			return *known;
		}
	}
	if (!job->file.sites.list.len || runtime->files.len == MAX_FILES) {
		file_deinit(&job->file);
		return NULL;
	}
	vec_foreach(probe, &job->settings->probes)
		if (job->file.sites.is_go && probe->is_timed &&
		    user_probe_has_file(probe, path_basename(path)))
			session_warn(runtime->session, "--probe",
				     "%s is counted but not timed: a return probe would crash a Go "
				     "program",
				     probe->symbol);
	vec_push(&runtime->files, xmemdup(&job->file, sizeof(job->file)));
	return runtime->files.items[runtime->files.len - 1];
}

static uint64_t file_key(uint64_t device, uint64_t inode)
{
	return hash_bytes((uint64_t[]){ device, inode }, 2 * sizeof(uint64_t));
}

struct runtime_file *runtime_file_at(struct runtime *runtime, const char *path, bool is_given)
{
	struct open_job job = { .is_given = is_given };
	struct runtime_file *file = open_file(runtime, &job, path);

	/* So that it is known when it is mapped, whatever its name. */
	if (file)
		map_set_pointer(&runtime->files_by_mapping,
				file_key(file->identity.st_dev, file->identity.st_ino), file);
	return file;
}

struct runtime_file *runtime_file_mapped(struct runtime *runtime, uint32_t pid,
					 const struct mapping *mapping)
{
	const struct mapped_file *mapped = mapping->file;
	uint64_t key = file_key(mapped->device, mapped->inode);
	struct map_entry known = { .value = map_get(&runtime->files_by_mapping, key) };

	if (!known.value &&
	    runtime_file_is_wanted(runtime->session->settings, path_basename(mapped->path))) {
		struct open_job job = { .pid = pid, mapping->start, mapping->end, mapped->inode };

		known.pointer = open_file(runtime, &job, mapped->path);
		map_set(&runtime->files_by_mapping, key, known.value ?: NOTHING_TO_PROBE);
	}
	return known.value > NOTHING_TO_PROBE ? known.pointer : NULL;
}

void runtime_files_close(struct runtime *runtime)
{
	vec_foreach(file, &runtime->files) {
		file_deinit(*file);
		free(*file);
	}
	vec_free(&runtime->files);
	map_free(&runtime->files_by_mapping);
}
