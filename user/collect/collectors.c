// SPDX-License-Identifier: MIT
#include "collect/collector.h"

const char *const collect_type_names[NR_COLLECT_TYPES] = {
	"cpu",	  "offcpu", "os",   "memory", "link",	"power", "aicore", "dvpp",
	"cuda",	  "cublas", "nccl", "nvtx",   "acl",	"hccl",	 "mstx",   "hggc",
	"acblas", "pccl",   "hgtx", "hip",    "opencl", "mpi",	 "osrt",   "sched",
};

const struct collector *const collectors[] = {
	&usage_collector,
	NULL,
};
