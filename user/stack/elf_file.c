// SPDX-License-Identifier: MIT
#include "stack/elf_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <zlib.h>

#include "arch.h"
#include "base/buffer.h"

#define MAX_SEARCHED_SYMBOLS 200000
#define MAX_BUILD_ID_BYTES 64
#define MAX_SEGMENTS 256

#ifdef ARCH_X86
#define OUR_MACHINE EM_X86_64
#else
#define OUR_MACHINE EM_AARCH64
#endif

int open_regular_file(const char *path, bool follow_link, struct stat *info)
{
	AUTO_CLOSE int handle = open(path, O_PATH | O_CLOEXEC | (follow_link ? 0 : O_NOFOLLOW));
	char again[32];

	if (handle < 0 || fstat(handle, info))
		return -errno;
	if (!S_ISREG(info->st_mode))
		return -ENOEXEC;
	snprintf(again, sizeof(again), "/proc/self/fd/%d", handle);

	int fd = open(again, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	return fd < 0 ? -errno : fd;
}

/* A target may truncate a file that we have mapped. What is gone then reads as zeros. */
static void on_bus_error(int number, siginfo_t *info, void *context)
{
	uintptr_t page_bytes = getpagesize();
	void *page = (void *)((uintptr_t)info->si_addr & ~(page_bytes - 1));

	if (info->si_code != BUS_ADRERR ||
	    mmap(page, page_bytes, PROT_READ, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) ==
		    MAP_FAILED)
		signal(SIGBUS, SIG_DFL);
}

static void initialise(void)
{
	elf_version(EV_CURRENT);
	sigaction(SIGBUS,
		  &(struct sigaction){ .sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO },
		  NULL);
}

int elf_file_open(struct elf_file *file, int fd)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, initialise);
	*file = (struct elf_file){ .fd = fd, .elf = elf_begin(fd, ELF_C_READ_MMAP, NULL) };
	if (file->elf && gelf_getclass(file->elf) == ELFCLASS64 &&
	    gelf_getehdr(file->elf, &file->header) && file->header.e_machine == OUR_MACHINE &&
	    file->header.e_ident[EI_DATA] == ELFDATA2LSB)
		file->bytes = (const uint8_t *)elf_rawfile(file->elf, &file->size);
	if (file->bytes)
		return 0;
	elf_end(file->elf);
	close(fd);
	*file = (struct elf_file){};
	return -ENOEXEC;
}

void elf_file_close(struct elf_file *file)
{
	if (file->elf) {
		elf_end(file->elf);
		close(file->fd);
	}
	*file = (struct elf_file){};
}

void elf_file_shed(const struct elf_file *file)
{
	/* Where it cannot map a file, libelf reads it into the heap, which is not page-aligned. */
	if (file->elf && (uintptr_t)file->bytes % getpagesize() == 0)
		madvise((void *)file->bytes, file->size, MADV_DONTNEED);
}

struct reader elf_file_range(const struct elf_file *file, uint64_t offset, uint64_t size)
{
	if (offset > file->size || size > file->size - offset)
		return reader_of(file->bytes, 0);
	return reader_of(file->bytes + offset, size);
}

static bool has_bytes(const struct elf_file *file, const GElf_Shdr *header)
{
	struct reader bytes = elf_file_range(file, header->sh_offset, header->sh_size);

	return header->sh_type != SHT_NOBITS && reader_left(&bytes);
}

bool elf_file_section(const struct elf_file *file, const char *name, uint32_t type, GElf_Shdr *out)
{
	size_t names;

	if (!file->elf || elf_getshdrstrndx(file->elf, &names))
		return false;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (!gelf_getshdr(section, out))
			continue;
		if (name ? streq(elf_strptr(file->elf, names, out->sh_name) ?: "", name) :
			   out->sh_type == type)
			return has_bytes(file, out);
	}
	return false;
}

bool elf_file_linked_section(const struct elf_file *file, const GElf_Shdr *from, GElf_Shdr *out)
{
	return gelf_getshdr(elf_getscn(file->elf, from->sh_link), out) && has_bytes(file, out);
}

size_t elf_file_read(const struct elf_file *file, uint64_t address, void *out, size_t size)
{
	GElf_Phdr segment;

	for (int i = 0; i < MAX_SEGMENTS && gelf_getphdr(file->elf, i, &segment); i++) {
		uint64_t into = address - segment.p_vaddr;

		if (segment.p_type != PT_LOAD || into >= segment.p_filesz)
			continue;

		ssize_t got = pread(file->fd, out, MIN(size, segment.p_filesz - into),
				    (off_t)(segment.p_offset + into));

		return MAX(got, 0);
	}
	return 0;
}

static bool search_table(const struct elf_file *file, uint32_t table_type, const char *name,
			 int type, GElf_Sym *out)
{
	size_t name_bytes = strlen(name) + 1;
	GElf_Shdr table, strings;

	if (!elf_file_section(file, NULL, table_type, &table) ||
	    !elf_file_linked_section(file, &table, &strings) ||
	    (table_type == SHT_SYMTAB && table.sh_size / sizeof(*out) > MAX_SEARCHED_SYMBOLS))
		return false;
	for (uint64_t at = 0; at + sizeof(*out) <= table.sh_size; at += sizeof(*out)) {
		memcpy(out, file->bytes + table.sh_offset + at, sizeof(*out));
		if (GELF_ST_TYPE(out->st_info) == type && out->st_shndx != SHN_UNDEF &&
		    out->st_name + name_bytes <= strings.sh_size &&
		    memcmp(file->bytes + strings.sh_offset + out->st_name, name, name_bytes) == 0)
			return true;
	}
	return false;
}

bool elf_file_symbol(const struct elf_file *file, const char *name, int type, GElf_Sym *out)
{
	return search_table(file, SHT_DYNSYM, name, type, out) ||
	       search_table(file, SHT_SYMTAB, name, type, out);
}

/* A debug file must be the very one: by its build id, or without one by its checksum. */
struct wanted {
	const void *id;
	ssize_t id_bytes;
	GElf_Word crc;
	uint32_t pid;
};

static bool is_wanted(const struct elf_file *file, const struct wanted *wanted)
{
	const void *id;

	if (wanted->id_bytes <= 0)
		return crc32_z(0, file->bytes, file->size) == wanted->crc;
	return dwelf_elf_gnu_build_id(file->elf, &id) == wanted->id_bytes &&
	       memcmp(id, wanted->id, wanted->id_bytes) == 0;
}

static bool try_path(const struct wanted *wanted, char *owned_path, struct elf_file *out)
{
	AUTO_FREE char *path = owned_path;
	AUTO_FREE char *rooted = xasprintf("/proc/%u/root%s", wanted->pid, path);
	const char *places[] = { rooted, path };
	struct stat info;

	for (size_t i = 0; i < ARRAY_SIZE(places) && *path == '/'; i++) {
		int fd = open_regular_file(places[i], true, &info);

		if (fd < 0 || elf_file_open(out, fd))
			continue;
		if (is_wanted(out, wanted))
			return true;
		elf_file_close(out);
	}
	return false;
}

static bool try_build_id(const struct wanted *wanted, struct elf_file *out)
{
	struct buffer path = {};

	if (wanted->id_bytes < 2 || wanted->id_bytes > MAX_BUILD_ID_BYTES)
		return false;
	buffer_printf(&path, "/usr/lib/debug/.build-id");
	for (ssize_t i = 0; i < wanted->id_bytes; i++)
		buffer_printf(&path, "%s%02x", i < 2 ? "/" : "", ((const uint8_t *)wanted->id)[i]);
	buffer_printf(&path, ".debug");
	return try_path(wanted, path.data, out);
}

int elf_file_open_by_id(const uint8_t *id, size_t id_bytes, const char *path, uint32_t pid,
			struct elf_file *out)
{
	struct wanted wanted = { id, (ssize_t)id_bytes, .pid = pid };

	return try_build_id(&wanted, out) || try_path(&wanted, xstrdup(path), out) ? 0 : -ENOENT;
}

int elf_file_open_debug(const struct elf_file *file, const char *path, uint32_t pid,
			struct elf_file *out)
{
	struct wanted wanted = { .pid = pid };
	const char *link = dwelf_elf_gnu_debuglink(file->elf, &wanted.crc);
	int directory = (int)(path_basename(path) - path);

	wanted.id_bytes = dwelf_elf_gnu_build_id(file->elf, &wanted.id);
	if (try_build_id(&wanted, out))
		return 0;
	if (!link || strchr(link, '/'))
		return -ENOENT;
	if ((!streq(link, path_basename(path)) &&
	     try_path(&wanted, xasprintf("%.*s%s", directory, path, link), out)) ||
	    try_path(&wanted, xasprintf("%.*s.debug/%s", directory, path, link), out) ||
	    try_path(&wanted, xasprintf("/usr/lib/debug%.*s%s", directory, path, link), out))
		return 0;
	return -ENOENT;
}
