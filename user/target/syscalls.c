// SPDX-License-Identifier: MIT
#include "target/syscalls.h"

#include <asm/unistd.h>

static const char *const names[] = {
#include "syscall_names.h"
};

struct formatted syscall_name(int number)
{
	struct formatted name;

	if ((size_t)number < ARRAY_SIZE(names) && names[number])
		snprintf(name.text, sizeof(name.text), "%s", names[number]);
	else
		snprintf(name.text, sizeof(name.text), "syscall_%d", number);
	return name;
}
