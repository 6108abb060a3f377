// SPDX-License-Identifier: MIT
#include "kernel/btf.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

#include "base/file.h"
#include "base/log.h"

#define BTF_DIRECTORY "/sys/kernel/btf"
#define VMLINUX_BTF_ID 1

static const char *btf_path;
static bool provided;

void btf_set_path(const char *path)
{
	btf_path = path;
}

/* Programs attach by type ids, so the BTF of another build would measure the wrong things. */
static int check_size(uint32_t size)
{
	AUTO_CLOSE int fd = bpf_btf_get_fd_by_id(VMLINUX_BTF_ID);
	struct bpf_btf_info info = {};

	if (fd == -EPERM)
		return log_fail(fd, "--btf needs root: run it with sudo, or with --privileged");
	if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){ sizeof(info) }))
		return log_fail(-ENOTSUP, "this kernel has no BTF of its own, which no file can "
					  "replace: it needs CONFIG_DEBUG_INFO_BTF");
	if (info.btf_size != size)
		return log_fail(-EINVAL,
				"%s describes another kernel; copy " BTF_DIRECTORY "/vmlinux from "
				"the host",
				btf_path);
	return 0;
}

/* libbpf takes a file for relocations, but looks for attach points only at fixed paths. */
static int show_at_usual_path(const void *data, uint32_t size)
{
	if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) ||
	    mount("btf", BTF_DIRECTORY, "tmpfs", 0, "mode=700"))
		return log_fail(-errno, "--btf cannot mount a private " BTF_DIRECTORY ": %m");

	AUTO_CLOSE int fd = open(BTF_DIRECTORY "/vmlinux", O_WRONLY | O_CREAT | O_CLOEXEC, 0400);
	int err = fd < 0 ? -errno : file_write_all(fd, data, size);

	return err ? log_fail(err, "cannot copy %s: %s", btf_path, strerror(-err)) : 0;
}

int btf_provide(void)
{
	if (!btf_path || provided)
		return 0;
	if (access(btf_path, R_OK))
		return log_fail(-errno, "cannot read %s: %m", btf_path);

	struct btf *btf = btf__parse(btf_path, NULL);
	uint32_t size = 0;
	const void *data = btf ? btf__raw_data(btf, &size) : NULL;
	int err = data ? check_size(size) ?: show_at_usual_path(data, size) :
			 log_fail(-EINVAL, "%s is neither BTF nor a vmlinux that has it", btf_path);

	btf__free(btf);
	provided = !err;
	return err;
}
