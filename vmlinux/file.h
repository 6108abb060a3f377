// SPDX-License-Identifier: MIT
/* Open files. */
#pragma once

#define S_IFMT 0170000
#define S_IFSOCK 0140000

struct inode {
	unsigned short i_mode;
};

struct file {
	struct inode *f_inode;
	void *private_data;
};

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};
