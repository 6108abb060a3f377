// SPDX-License-Identifier: MIT
#pragma once

#include "shared.h"

struct oom_record {
	__u32 type, unused;
	__u64 time_ns, rss_peak_pages;
	struct task_identity victim;
};
