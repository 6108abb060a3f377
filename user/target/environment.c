// SPDX-License-Identifier: MIT
#include "target/environment.h"

#include "base/units.h"
#include "report/model.h"

static const struct {
	const char *rank, *local_rank, *world_size;
} launchers[NR_LAUNCHERS] = {
	{ "RANK", "LOCAL_RANK", "WORLD_SIZE" },
	{ "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE" },
	{ "PMIX_RANK", "SLURM_LOCALID", "SLURM_NTASKS" },
	{ "PMI_RANK", "MPI_LOCALRANKID", "PMI_SIZE" },
	{ "RANK_ID", "DEVICE_ID", "RANK_SIZE" },
	{ "SLURM_PROCID", "SLURM_LOCALID", "SLURM_NTASKS" },
};

static const char *const job_variables[] = {
	"ENV_ARGO_WORKFLOW_NAME", "JOB_NAME",	    "SLURM_JOB_ID",
	"TORCHELASTIC_RUN_ID",	  "PMIX_NAMESPACE",
};

static const char *lookup(const char *block, size_t size, const char *name)
{
	size_t len = strlen(name);

	for (size_t at = 0; at < size; at += strlen(block + at) + 1)
		if (block[at] == name[0] && strncmp(block + at, name, len) == 0 &&
		    block[at + len] == '=')
			return block + at + len + 1;
	return "";
}

static int32_t lookup_number(const char *block, size_t size, const char *name)
{
	uint64_t number;

	if (parse_uint(lookup(block, size, name), &number) || number >= INT32_MAX)
		return RANK_NONE;
	return (int32_t)number;
}

void environment_parse(const char *block, size_t size, struct environment *out)
{
	for (size_t i = 0; i < NR_LAUNCHERS; i++) {
		struct launcher_values *values = &out->launchers[i];

		*values = (struct launcher_values){ lookup_number(block, size, launchers[i].rank),
						    RANK_NONE };
		if (values->rank == RANK_NONE)
			continue;

		int32_t world_size = lookup_number(block, size, launchers[i].world_size);

		values->local_rank = lookup_number(block, size, launchers[i].local_rank);
		values->world_size = world_size > values->rank ? world_size : 0;
	}
	out->job[0] = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(job_variables) && !out->job[0]; i++)
		snprintf(out->job, sizeof(out->job), "%s", lookup(block, size, job_variables[i]));
	snprintf(out->pod, sizeof(out->pod), "%s", lookup(block, size, "POD_NAME"));
}

int environment_own_launcher(const struct environment *child, const struct environment *parent)
{
	for (int i = 0; i < NR_LAUNCHERS; i++) {
		const struct launcher_values *own = &child->launchers[i];

		if (own->rank != RANK_NONE && (!parent || own->rank != parent->launchers[i].rank ||
					       own->world_size != parent->launchers[i].world_size))
			return i;
	}
	return -1;
}
