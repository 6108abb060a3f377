// SPDX-License-Identifier: MIT
#include "cli/kernel_options.h"

#include "kernel/btf.h"

static int set_btf(const struct cli_value *value)
{
	struct cli_value text = *value;
	const char *path = NULL;

	text.field = &path;

	int err = cli_set_text(&text);

	btf_set_path(path);
	return err;
}

const struct cli_option kernel_options[] = {
	{ 0, "btf", "FILE", "A copy of the host's /sys/kernel/btf/vmlinux, where that is hidden",
	  set_btf },
	{},
};
