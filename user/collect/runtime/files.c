// SPDX-License-Identifier: MIT
/*
 * Which files are probed, and for whom. A probe for one process does not follow its forks, so for
 * a command or a tree a runtime's file is probed for all processes, and BPF filters.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>

#include "base/deadline.h"
#include "base/file.h"
#include "base/log.h"
#include "base/units.h"
#include "collect/runtime/runtime_collector.h"
#include "collect/stacks.h"
#include "kernel/uprobes.h"
#include "runtime.skel.h"
#include "runtime/injection.h"
#include "runtime/search.h"

#define FILE_TIMEOUT_NS (5 * NS_PER_S)
#define MAX_FILES 256
#define MAX_STATUS_BYTES 8192
#define CLOSE_ONE_NS (70 * NS_PER_MS)
#define EVERYONE 0
#define NOTHING_TO_PROBE 1

struct attachment_to {
	uint32_t pid; /* or EVERYONE */
	fd_list links;
};

struct runtime_file {
	int fd;
	struct stat identity;
	struct sites sites;
	uint32_t types;
	bool is_general; /* every process may use it */
	bool is_for_everyone, was_late;
	uint64_t attached_ns; /* if that was in mid-run */
	VEC(struct attachment_to) attachments;
	char path[PATH_MAX];
};

struct open_job {
	const struct collect_settings *settings;
	struct runtime_file file;
	uint32_t pid; /* that maps it, or 0 */
	uint64_t start, end, inode;
	bool is_given; /* by --runtime-lib */
};

struct attach_job {
	struct uprobe_set set;
	int file_fd;
	uint32_t count, nr_timed; /* the timed ones come first */
	uint64_t offsets[MAX_PROBES], cookies[MAX_PROBES];
	fd_list links;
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

/* The returns first, so that no call is entered whose end would be missed. */
static int link_probes(void *argument)
{
	struct attach_job *job = argument;
	AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", job->file_fd);
	AUTO_FREE uint64_t *return_cookies = xcalloc(job->count + 1, sizeof(*return_cookies));
	struct uprobe_set entries = job->set, returns;

	entries.path = path;
	entries.offsets = job->offsets;
	entries.cookies = job->cookies;
	entries.count = job->count;
	returns = entries;
	returns.on_return = true;
	returns.cookies = return_cookies;
	returns.count = job->nr_timed;
	for (uint32_t i = 0; i < job->nr_timed; i++) {
		union probe_cookie cookie = { .word = job->cookies[i] };

		cookie.role = ROLE_RETURN;
		return_cookies[i] = cookie.word;
	}
	return uprobes_attach(&returns, &job->links) ?: uprobes_attach(&entries, &job->links);
}

static bool may_probe_returns(struct runtime *runtime, uint32_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%u/status", pid);
	AUTO_BUFFER struct buffer status = {};

	if (!runtime->returns_trip_seccomp ||
	    file_read(AT_FDCWD, path, MAX_STATUS_BYTES, &status) ||
	    !strstr(status.data, "\nSeccomp:") || strstr(status.data, "\nSeccomp:\t0"))
		return true;
	if (!runtime->warned_of_seccomp)
		session_warn(runtime->session, "probes",
			     "calls of pid %u, and of others with a seccomp filter, are counted "
			     "but not "
			     "timed: on this kernel a return probe would kill them; Linux 6.12.14 "
			     "and 6.14 have the fix",
			     pid);
	runtime->warned_of_seccomp = true;
	return false;
}

static void link_file(struct runtime *runtime, const struct runtime_file *file,
		      struct attachment_to *to, uint32_t generation)
{
	AUTO_FREE struct attach_job *job = xcalloc(1, sizeof(*job));
	bool with_returns = may_probe_returns(runtime, to->pid);

	job->set = (struct uprobe_set){ bpf_program__fd(runtime->bpf->progs.on_probe),
					runtime->is_multi, .pid = (int32_t)to->pid,
					.relay = runtime->relay };
	job->file_fd = file->fd;
	for (int timed = 1; timed >= 0; timed--) {
		vec_foreach(site, &file->sites.list) {
			int index = runtime_probe_index(runtime, site);
			union probe_cookie cookie = { { index, generation,
							timed ? ROLE_ENTRY : ROLE_ENTRY_ONLY,
							file->sites.hash_offset } };

			if (index < 0 || (site->is_timed && with_returns) != timed ||
			    runtime->control->probes[index].is_detached || job->count == MAX_PROBES)
				continue;
			job->offsets[job->count] = site->offset;
			job->cookies[job->count++] = cookie.word;
			job->nr_timed += timed;
		}
	}

	uint64_t timeout_ns = FILE_TIMEOUT_NS + (runtime->is_multi ? 0 : job->count * CLOSE_ONE_NS);
	int err = deadline_call(link_probes, job, sizeof(*job), clock_now_ns() + timeout_ns);

	to->links = job->links;
	if (err && err != -ESRCH)
		session_warn(runtime->session, "probes",
			     "cannot probe %s: %s; its calls are missing", file->path,
			     strerror(-err));
	log_debug("probing %u functions of %s for pid %u", job->count, file->path, to->pid);
}

static bool follows_descendants(const struct collect_settings *settings)
{
	return settings->command || settings->selection.trees.len;
}

/* Returns whether it was not probed for @pid before. A @pid of 0 only asks to probe it for all. */
static bool attach(struct runtime *runtime, struct runtime_file *file, uint32_t pid)
{
	if (file->is_for_everyone || runtime_load(runtime))
		return false;
	vec_foreach(to, &file->attachments)
		if (to->pid == pid)
			return false;
	/* Nor may a bystander with a seccomp filter be put at risk. */
	file->is_for_everyone = follows_descendants(runtime->session->settings) &&
				!file->is_general && !runtime->returns_trip_seccomp;
	if (!file->is_for_everyone && !pid)
		return false;

	struct attachment_to to = { file->is_for_everyone ? EVERYONE : pid };

	link_file(runtime, file, &to, runtime->control->generation);
	vec_push(&file->attachments, to);
	return true;
}

static void mark_late(struct runtime *runtime, struct runtime_file *file, uint32_t pid)
{
	map_set(&runtime->late_processes, pid,
		map_get(&runtime->late_processes, pid) | file->types);
	if (!file->was_late)
		session_warn(runtime->session, "probes",
			     "%s was probed only after pid %u had loaded it, so its first calls "
			     "may be missing%s",
			     file->path, pid,
			     file->is_for_everyone && file->types & RUNTIME_TYPES ? "; name it "
										    "with "
										    "--runtime-lib "
										    "to have them "
										    "all" :
										    "");
	file->was_late = true;
}

static void on_mapped(void *context, struct space *space, const struct mapping *mapping)
{
	struct runtime *runtime = context;
	const struct mapped_file *mapped = mapping->file;
	uint64_t key =
		hash_bytes((uint64_t[]){ mapped->device, mapped->inode }, 2 * sizeof(uint64_t));

	if (!mapped->inode || runtime->recording == RECORDING_OVER ||
	    !targets_contain(runtime->session->targets, space->pid) ||
	    space->pid == (uint32_t)getpid())
		return;

	struct map_entry known = { .value = map_get(&runtime->files_by_mapping, key) };

	if (!known.value) {
		if (!runtime_file_is_wanted(runtime->session->settings,
					    path_basename(mapped->path)))
			return;

		struct open_job job = {
			.pid = space->pid, mapping->start, mapping->end, mapped->inode
		};

		known.pointer = open_file(runtime, &job, mapped->path);
		map_set(&runtime->files_by_mapping, key, known.value ?: NOTHING_TO_PROBE);
	}
	if (known.value <= NOTHING_TO_PROBE)
		return;

	struct runtime_file *file = known.pointer;

	runtime->used_types |= file->types;
	if (attach(runtime, file, space->pid) && runtime->tracking_since_ns)
		file->attached_ns = clock_now_ns();
	else if (!file->is_for_everyone || mapping->born_ns >= file->attached_ns)
		return;
	mark_late(runtime, file, space->pid);
}

static void look_at_space(void *runtime, struct space *space)
{
	vec_foreach(mapping, &space->mappings)
		on_mapped(runtime, space, mapping);
}

static void on_ended(void *context, uint32_t pid)
{
	struct runtime *runtime = context;

	vec_foreach(file, &runtime->files) {
		vec_foreach(to, &(*file)->attachments) {
			if (to->pid != pid)
				continue;
			uprobes_detach(&to->links);
			*to = (*file)->attachments.items[--(*file)->attachments.len];
			break;
		}
	}
}

static void on_begun(void *context, struct space *space, const struct space *parent)
{
	struct runtime *runtime = context;

	if (!parent)
		return;
	/* The pid may have been another's. */
	on_ended(runtime, space->pid);
	map_remove(&runtime->late_processes, space->pid);
	if (runtime->files.len)
		look_at_space(runtime, space);
}

static void attach_beforehand(struct runtime *runtime, const char *path, bool is_given)
{
	struct open_job job = { .is_given = is_given };
	struct runtime_file *file = open_file(runtime, &job, path);

	if (!file && is_given)
		session_warn(runtime->session, "--runtime-lib",
			     "%s has none of the functions that are traced; --probe adds others",
			     path);
	if (!file)
		return;
	/* So that it is known when it is mapped, whatever its name. */
	map_set_pointer(&runtime->files_by_mapping,
			hash_bytes((uint64_t[]){ file->identity.st_dev, file->identity.st_ino },
				   2 * sizeof(uint64_t)),
			file);
	attach(runtime, file, runtime->newborn_pid);
}

struct search_job {
	char *program;
	const struct collect_settings *settings;
	struct intern found;
};

static int search(void *argument)
{
	struct search_job *job = argument;

	runtime_search(job->program, job->settings, &job->found);
	free(job->program);
	return 0;
}

static void prepare_command(struct runtime *runtime)
{
	struct session *session = runtime->session;
	const struct collect_settings *settings = session->settings;
	struct search_job job = { xstrdup(session->launch.path), settings };
	uint32_t injected = settings->types & ~settings->optional_types & RANGE_TYPES;
	AUTO_FREE char *injection = injected ? injection_library() : NULL;

	if (injection) {
		injection_request(&session->launch, injection, injected);
		attach_beforehand(runtime, injection, false);
	} else if (injected) {
		session_warn(session, "ranges",
			     "%s is not installed, so ranges that are compiled in from headers are "
			     "missing; see make install",
			     INJECTION_LIBRARY);
	}
	deadline_call(search, &job, sizeof(job), clock_now_ns() + FILE_TIMEOUT_NS);
	vec_foreach(path, &job.found.entries)
		attach_beforehand(runtime, path->data, false);
	intern_free(&job.found);
}

int runtime_files_open(struct runtime *runtime)
{
	struct session *session = runtime->session;
	struct intern paths = {};

	if (session->stacks) {
		runtime->spaces = session->stacks->spaces;
	} else {
		runtime->spaces = runtime->own_spaces = spaces_new();

		int err = spaces_follow(runtime->spaces, session->loop, session->targets);

		if (err)
			return err;
	}
	vec_foreach(path, &session->settings->runtime_libraries)
		attach_beforehand(runtime, *path, true);
	vec_foreach(probe, &session->settings->probes)
		if (*probe->library == '/')
			intern_string(&paths, probe->library);
	vec_foreach(path, &paths.entries)
		attach_beforehand(runtime, path->data, false);
	intern_free(&paths);
	if (runtime->newborn_pid)
		prepare_command(runtime);
	spaces_each(runtime->spaces, look_at_space, runtime);
	spaces_listen(runtime->spaces,
		      (struct space_listener){ runtime, on_begun, on_mapped, on_ended });
	return 0;
}

/* A link cannot give up one of its probes. The generation switches from old to new in one step. */
void runtime_files_reattach(struct runtime *runtime)
{
	fd_list old = {};

	vec_foreach(file, &runtime->files) {
		vec_foreach(to, &(*file)->attachments) {
			vec_foreach(link, &to->links)
				vec_push(&old, *link);
			vec_free(&to->links);
			link_file(runtime, *file, to, runtime->control->generation + 1);
		}
	}
	runtime->control->generation++;
	uprobes_detach(&old);
}

bool runtime_files_were_late(const struct runtime *runtime, uint32_t pid, enum collect_type api)
{
	return map_get(&runtime->late_processes, pid) & TYPE_BIT(api);
}

static bool was_found(const struct runtime *runtime, const struct user_probe *probe)
{
	vec_foreach(file, &runtime->files)
		vec_foreach(site, &(*file)->sites.list)
			if (streq(site->symbol, probe->symbol))
				return true;
	return false;
}

void runtime_files_warn_of_unused(struct runtime *runtime)
{
	const struct collect_settings *settings = runtime->session->settings;
	uint32_t unused = settings->types & ~settings->optional_types & ~runtime->used_types;

	for (int type = 0; type < NR_COLLECT_TYPES; type++)
		if (unused & RUNTIME_TYPES & TYPE_BIT(type))
			session_warn(runtime->session, collect_type_names[type],
				     "no target loaded its library; if that has another name, or "
				     "is linked in, give the file with --runtime-lib");
	vec_foreach(probe, &settings->probes)
		if (!was_found(runtime, probe))
			session_warn(runtime->session, "--probe",
				     "no target loaded a file called %s that has a function %s; "
				     "see nm, and give a C++ name mangled",
				     probe->library, probe->symbol);
}

void runtime_files_close(struct runtime *runtime)
{
	fd_list links = {};

	vec_foreach(file, &runtime->files) {
		vec_foreach(to, &(*file)->attachments) {
			vec_foreach(link, &to->links)
				vec_push(&links, *link);
			vec_free(&to->links);
		}
		file_deinit(*file);
		free(*file);
	}
	if (!runtime->is_multi && links.len * CLOSE_ONE_NS > 3 * NS_PER_S)
		log_info("this kernel takes up to %s to remove %zu probes; the results come first",
			 format_duration(links.len * CLOSE_ONE_NS / NS_PER_S * NS_PER_S).text,
			 links.len);
	uprobes_detach(&links);
	vec_free(&runtime->files);
	map_free(&runtime->files_by_mapping);
	map_free(&runtime->late_processes);
	spaces_free(runtime->own_spaces);
}
