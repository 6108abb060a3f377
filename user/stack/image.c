// SPDX-License-Identifier: MIT
#include "stack/image.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/statfs.h>

#include "base/clock.h"
#include "base/deadline.h"
#include "base/file.h"
#include "stack/machine_code.h"
#include "target/proc.h"

#define WAIT_IN_A_RUN_NS NS_PER_S
#define STALL_MEMORY_NS (30 * NS_PER_S)
#define CLOSE_WAIT_NS (50 * NS_PER_MS)
#define MAX_CODE_SEGMENTS 16
#define MAX_CACHED_RULES (1 << 16)
/* Each look can map in many pages around the ones that it needs. */
#define LOOKS_PER_SHEDDING 2048
#define ZFS_MAGIC 0x2fc12fc1
#define NO_RULE UINT64_MAX

/* Only jobs touch it. After one times out, it is left to that job for good. */
struct image_file {
	struct elf_file elf, debug;
	struct cfi cfi;
	struct symbols symbols;
	struct source_lines *lines;
	bool symbols_loaded;
	uint64_t code_base;
	uint32_t pid, looks;
	char path[];
};

struct job {
	struct image_file *file;
	uint64_t address, end;
};

uint64_t patience_deadline(const struct patience *patience)
{
	return patience->deadline_ns ? deadline_share(patience->deadline_ns) :
				       clock_now_ns() + WAIT_IN_A_RUN_NS;
}

static bool device_is_stalled(const struct image *image)
{
	return map_get(&image->patience->stalled_until_ns, image->device) > clock_now_ns();
}

static void note_stall(const struct image *image)
{
	map_set(&image->patience->stalled_until_ns, image->device,
		clock_now_ns() + STALL_MEMORY_NS);
}

/* @job starts with a struct job. False if it did not run to its end. */
static bool run(struct image *image, int (*work)(void *), void *job, size_t size)
{
	if (!image->file || image->error == -ETIMEDOUT)
		return false;
	if (image->can_stall && device_is_stalled(image)) {
		image->error = -ETIMEDOUT;
		return false;
	}
	((struct job *)job)->file = image->file;
	if (++image->file->looks % LOOKS_PER_SHEDDING == 0)
		elf_file_shed(&image->file->elf);
	if (!image->can_stall)
		image->error = work(job);
	else
		image->error = deadline_call_on(SUBJECT_DEVICE(image->device), work, job, size,
						patience_deadline(image->patience));
	if (image->error == -ETIMEDOUT) {
		note_stall(image);
		image->file = NULL;
	}
	return !image->error;
}

#define RUN(image, work, job) run(image, work, job, sizeof(*(job)))

struct open_job {
	struct job job;
	uint64_t inode;
	uint32_t other_pid;
	bool can_stall;
	struct stat identity;
	size_t nr_segments;
	struct image_segment segments[MAX_CODE_SEGMENTS];
};

/* Every 64-bit process has the same vDSO as we do. */
static int open_vdso(void)
{
	const Elf64_Ehdr *header = (const void *)getauxval(AT_SYSINFO_EHDR);
	AUTO_CLOSE int fd = memfd_create("vdso", MFD_CLOEXEC);

	if (!header || fd < 0 ||
	    file_write_all(fd, header, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr)))
		return -ENOENT;
	return take_fd(&fd);
}

static bool link_names(const char *link, const char *path)
{
	char target[PATH_MAX] = "";

	return readlink(link, target, sizeof(target) - 1) > 0 && starts_with(target, path);
}

/* The mapped file itself, even if it is deleted or in another mount namespace. */
static int open_mapped(struct open_job *job)
{
	const char *path = job->job.file->path;
	uint32_t tid = proc_live_thread(job->job.file->pid);
	char *places[] = {
		xasprintf("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, tid, job->job.address,
			  job->job.end),
		xasprintf("/proc/%u/root%s", tid, path),
		xasprintf("/proc/%u/exe", tid),
		xasprintf("/proc/%u/root%s", job->other_pid, path),
		xstrdup(path),
	};
	int fd = -ENOENT;

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		if (fd < 0)
			fd = open_regular_file(places[i], true, &job->identity);
		/* Through overlayfs, the same file can have two inode numbers. */
		if (fd >= 0 && job->inode && job->identity.st_ino != job->inode &&
		    (i || !link_names(places[i], path))) {
			close(fd);
			fd = -ENOENT;
		}
		if (fd >= 0)
			job->inode = 0;
		free(places[i]);
	}
	return fd;
}

static bool is_local(int fd)
{
	static const uint32_t kinds[] = { EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
					  TMPFS_MAGIC,	    RAMFS_MAGIC,     F2FS_SUPER_MAGIC,
					  ZFS_MAGIC };
	struct statfs system;

	for (size_t i = 0, count = fstatfs(fd, &system) ? 0 : ARRAY_SIZE(kinds); i < count; i++)
		if ((uint32_t)system.f_type == kinds[i])
			return true;
	return false;
}

static int open_file(void *argument)
{
	struct open_job *job = argument;
	struct image_file *file = job->job.file;
	int fd = streq(file->path, "[vdso]") ? open_vdso() : open_mapped(job);
	int err = fd < 0 ? fd : elf_file_open(&file->elf, fd);
	GElf_Phdr segment;

	if (err)
		return err;
	for (int i = 0;
	     job->nr_segments < MAX_CODE_SEGMENTS && gelf_getphdr(file->elf.elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X))
			job->segments[job->nr_segments++] =
				(struct image_segment){ segment.p_offset, segment.p_filesz,
							segment.p_vaddr };
	file->code_base = job->segments[0].address;
	cfi_open(&file->cfi, &file->elf);
	job->can_stall = !is_local(fd);
	return 0;
}

struct image *image_open(uint32_t id, const struct mapping *mapping, uint32_t pid,
			 uint32_t other_pid, struct patience *patience)
{
	const struct mapped_file *mapped = mapping->file;
	struct open_job job = { { NULL, mapping->start, mapping->end }, mapped->inode, other_pid };
	struct image *image = xcalloc(1, sizeof(*image));

	image->id = id;
	image->path = xstrdup(mapped->path);
	image->device = mapped->device;
	image->patience = patience;
	image->base = mapping->start;
	image->is_anonymous = !mapped->inode && !streq(mapped->path, "[vdso]");
	if (image->is_anonymous)
		return image;
	image->file = xcalloc(1, sizeof(*image->file) + strlen(mapped->path) + 1);
	image->file->pid = pid;
	memcpy(image->file->path, mapped->path, strlen(mapped->path));
	image->can_stall = true;
	if (!RUN(image, open_file, &job)) {
		free(image->file);
		image->file = NULL;
		/* A JIT compiler's code in a file of its own. */
		image->is_anonymous = image->error == -ENOEXEC;
		return image;
	}
	image->can_stall = job.can_stall;
	image->identity = job.identity;
	for (size_t i = 0; i < job.nr_segments; i++)
		vec_push(&image->segments, job.segments[i]);
	return image;
}

static int close_file(void *argument)
{
	struct image_file *file = ((struct job *)argument)->file;

	if (file->lines)
		source_lines_close(file->lines);
	free(file->lines);
	symbols_free(&file->symbols);
	cfi_close(&file->cfi);
	elf_file_close(&file->debug);
	elf_file_close(&file->elf);
	free(file);
	return 0;
}

void image_free(struct image *image)
{
	uint64_t wait_ns = image->patience->deadline_ns ? CLOSE_WAIT_NS : WAIT_IN_A_RUN_NS;
	struct job job = { image->file };

	/* Even closing asks a FUSE server. */
	if (image->file && !image->can_stall)
		close_file(&job);
	else if (image->file && !device_is_stalled(image) &&
		 deadline_call_on(SUBJECT_DEVICE(image->device), close_file, &job, sizeof(job),
				  clock_now_ns() + wait_ns))
		note_stall(image);
	vec_free(&image->segments);
	map_free(&image->rule_ids);
	map_free(&image->calls);
	map_free(&image->roles);
	intern_free(&image->rules);
	free(image->path);
	free(image);
}

struct stat_job {
	struct job job;
	struct stat now;
};

static int stat_file(void *argument)
{
	struct stat_job *job = argument;

	fstat(job->job.file->elf.fd, &job->now);
	return 0;
}

bool image_is_outdated(struct image *image)
{
	const struct stat *then = &image->identity;
	struct stat_job job = {};

	if (!RUN(image, stat_file, &job))
		return !image->is_anonymous && !device_is_stalled(image);
	return then->st_ino &&
	       (job.now.st_size != then->st_size ||
		memcmp(&job.now.st_mtim, &then->st_mtim, sizeof(then->st_mtim)) != 0);
}

void image_shed(struct image *image)
{
	if (image->file && image->file->looks) {
		elf_file_shed(&image->file->elf);
		elf_file_shed(&image->file->debug);
		image->file->looks = 0;
	}
	if (image->rule_ids.len + image->calls.len > MAX_CACHED_RULES) {
		map_free(&image->rule_ids);
		map_free(&image->calls);
		intern_free(&image->rules);
	}
}

uint64_t image_bias(const struct image *image, const struct mapping *mapping)
{
	uint64_t file_bias = mapping->start - mapping->offset;
	uint64_t end_offset = mapping->offset + (mapping->end - mapping->start);

	vec_foreach(segment, &image->segments)
		if (segment->offset < end_offset &&
		    segment->offset + segment->size > mapping->offset)
			return file_bias + segment->offset - segment->address;
	return mapping->file->inode ? file_bias : image->base;
}

struct rule_job {
	struct job job;
	bool found;
	struct cfi_rule rule;
};

static int find_rule(void *argument)
{
	struct rule_job *job = argument;

	job->found = cfi_rule_at(&job->job.file->cfi, job->job.address, &job->rule);
	return 0;
}

const struct cfi_rule *image_rule(struct image *image, uint64_t address)
{
	uint64_t id = map_get(&image->rule_ids, address);

	if (!id) {
		struct rule_job job = { .job.address = address };

		if (!RUN(image, find_rule, &job))
			return NULL;
		id = job.found ? intern_add(&image->rules, &job.rule, sizeof(job.rule)) + 1 :
				 NO_RULE;
		map_set(&image->rule_ids, address, id);
	}
	return id == NO_RULE ? NULL : (const void *)image->rules.entries.items[id - 1].data;
}

struct rows_job {
	struct job job;
	cfi_rows rows;
};

static int find_rows(void *argument)
{
	struct rows_job *job = argument;

	cfi_rows_between(&job->job.file->cfi, job->job.address, job->job.end, &job->rows);
	return 0;
}

void image_rows(struct image *image, uint64_t start, uint64_t end, cfi_rows *out)
{
	struct rows_job job = { { NULL, start, end } };

	if (!RUN(image, find_rows, &job))
		vec_push(&job.rows, (struct cfi_row){ start });
	*out = job.rows;
}

struct function_job {
	struct job job;
	struct symbol symbol;
};

static void load_symbols(struct image_file *file)
{
	file->symbols_loaded = true;
	if (symbols_load(&file->symbols, &file->elf, SHT_SYMTAB, file->code_base))
		return;
	if (elf_file_open_debug(&file->elf, file->path, file->pid, &file->debug) ||
	    !symbols_load(&file->symbols, &file->debug, SHT_SYMTAB, file->code_base))
		symbols_load(&file->symbols, &file->elf, SHT_DYNSYM, file->code_base);
}

static int find_function(void *argument)
{
	struct function_job *job = argument;
	struct image_file *file = job->job.file;
	uint64_t address = job->job.address, fde_start, next;
	struct cfi_rule rule;

	if (!file->symbols_loaded)
		load_symbols(file);

	bool found = symbols_find(&file->symbols, address, &job->symbol);

	if (found && job->symbol.size)
		return 0;
	/* A symbol without a size reaches as far as the next function that the CFI knows. */
	cfi_neighbours(&file->cfi, address, &fde_start, &next);
	if (!found || fde_start > job->symbol.start) {
		job->symbol.start = cfi_rule_at(&file->cfi, address, &rule) ? fde_start : 0;
		job->symbol.size = 0;
		job->symbol.name[0] = '\0';
	}
	return 0;
}

void image_function(struct image *image, uint64_t address, struct symbol *out)
{
	struct function_job job = { .job.address = address };

	RUN(image, find_function, &job);
	*out = job.symbol;
}

struct code_job {
	struct job job;
	size_t size;
	uint8_t bytes[PROLOGUE_BYTES];
};

static int read_code(void *argument)
{
	struct code_job *job = argument;

	job->size = elf_file_read(&job->job.file->elf, job->job.address, job->bytes, job->size);
	return 0;
}

size_t image_code(struct image *image, uint64_t address, uint8_t *out, size_t size)
{
	struct code_job job = { .job.address = address, .size = MIN(size, PROLOGUE_BYTES) };

	if (!RUN(image, read_code, &job))
		return 0;
	memcpy(out, job.bytes, job.size);
	return job.size;
}

struct source_job {
	struct source_lines *lines;
	int fd; /* to open them from, or -1 */
	uint32_t pid;
	uint64_t address;
	char path[PATH_MAX];
	struct source_position position;
};

static int find_source(void *argument)
{
	struct source_job *job = argument;

	if (job->fd >= 0)
		source_lines_open(job->lines, job->fd, job->path, job->pid);
	source_lines_find(job->lines, job->address, &job->position);
	return 0;
}

/* On a handle of its own, so that running out of time costs the lines and nothing else. */
void image_source(struct image *image, uint64_t address, struct source_position *out)
{
	struct image_file *file = image->file;

	out->depth = 0;
	if (!file || image->error == -ETIMEDOUT || image->lines_timed_out)
		return;

	struct source_job job = { file->lines, -1, file->pid, address };

	if (!job.lines) {
		job.lines = file->lines = xcalloc(1, sizeof(*file->lines));
		job.fd = fcntl(file->elf.fd, F_DUPFD_CLOEXEC, 0);
		snprintf(job.path, sizeof(job.path), "%s", file->path);
	}
	image->lines_timed_out =
		deadline_call(find_source, &job, sizeof(job), patience_deadline(image->patience));
	if (image->lines_timed_out)
		file->lines = NULL;
	else
		*out = job.position;
}

struct python_job {
	struct job job;
	struct python_build build;
};

static int detect_python(void *argument)
{
	struct python_job *job = argument;

	python_build_detect(&job->job.file->elf, &job->build);
	return 0;
}

const struct python_build *image_python(struct image *image)
{
	struct python_job job = {};

	if (!image->python_checked && RUN(image, detect_python, &job))
		image->python = job.build;
	image->python_checked = true;
	return image->python.is_python ? &image->python : NULL;
}
