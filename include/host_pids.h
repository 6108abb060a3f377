// SPDX-License-Identifier: MIT
#pragma once

#include "shared.h"

struct host_pid {
	__u32 host_pid, pid;
};
