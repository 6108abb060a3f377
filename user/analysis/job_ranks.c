// SPDX-License-Identifier: MIT
#include "analysis/job_ranks.h"

/* A larger world size is taken for nonsense: its missing ranks would be listed. */
#define MAX_WORLD_SIZE (1 << 24)

/* A batch script has a rank variable, and these inherit it. */
static const char *const launchers[] = {
	"srun",	   "mpirun",   "mpiexec",    "orterun",	     "orted",	      "prted",
	"prterun", "torchrun", "pt_elastic", "slurm_script", "mpiexec.hydra", "hydra_pmi_proxy",
};

/* The claimants of one job label and world size. */
struct cohort {
	size_t size;
	bool repeats_a_rank;
};

static bool claims_rank(const struct process *process)
{
	for (size_t i = 0; process->is_rank && i < ARRAY_SIZE(launchers); i++)
		if (streq(process->name, launchers[i]))
			return false;
	return process->is_rank;
}

static uint32_t cohort_of(struct intern *keys, const struct process *process, bool by_label)
{
	const uint64_t key[] = { by_label ? (uintptr_t)process->job : 0, process->world_size };

	return intern_add(keys, key, sizeof(key));
}

/* Give the largest cohort its ranks; false if it has one twice. */
static bool assign_cohort(struct snapshot *snapshot, bool by_label)
{
	VEC(struct cohort) cohorts = {};
	struct intern keys = {};
	struct map taken = {};
	uint32_t best = 0;

	vec_foreach(entry, &snapshot->processes) {
		const struct process *process = (*entry)->process;

		if (!claims_rank(process))
			continue;

		uint32_t id = cohort_of(&keys, process, by_label);
		struct cohort *cohort = vec_slot(&cohorts, id);

		cohort->size++;
		cohort->repeats_a_rank |= map_get(&taken, map_key(id, process->rank));
		map_set(&taken, map_key(id, process->rank), true);
		if (cohort->size > cohorts.items[best].size)
			best = id;
	}

	bool distinct = !cohorts.len || !cohorts.items[best].repeats_a_rank;

	snapshot->has_other_jobs = !distinct || cohorts.len > 1;
	vec_foreach(entry, &snapshot->processes) {
		const struct process *process = (*entry)->process;

		if (!distinct || process->rank == RANK_NONE ||
		    cohort_of(&keys, process, by_label) != best)
			continue;
		if (claims_rank(process)) {
			(*entry)->rank = process->rank;
			snapshot->world_size = process->world_size;
			snapshot->nr_ranks++;
		} else if (!process->is_rank) {
			(*entry)->parent_rank = process->rank;
		}
	}
	vec_free(&cohorts);
	intern_free(&keys);
	map_free(&taken);
	return distinct;
}

static bool has_ranked_sibling(const struct snapshot *snapshot,
			       const struct dumped_process *process)
{
	vec_foreach(other, &snapshot->processes)
		if ((*other)->rank != RANK_NONE && (*other)->host == process->host &&
		    (*other)->process->parent_pid == process->process->parent_pid &&
		    (*other)->process->name == process->process->name)
			return true;
	return false;
}

/* A zombie has no environment, but the one dead sibling of the ranks is the one missing rank. */
static void identify_zombie(struct snapshot *snapshot)
{
	uint64_t missing = (uint64_t)snapshot->world_size * (snapshot->world_size - 1) / 2;
	struct dumped_process *zombie = NULL;

	if (snapshot->nr_ranks + 1 != snapshot->world_size)
		return;
	vec_foreach(process, &snapshot->processes) {
		if ((*process)->rank != RANK_NONE) {
			missing -= (*process)->rank;
		} else if (process_is_dead(*process) && (*process)->parent_rank == RANK_NONE) {
			if (zombie)
				return;
			zombie = *process;
		}
	}
	if (zombie && missing < snapshot->world_size && has_ranked_sibling(snapshot, zombie)) {
		zombie->rank = (int32_t)missing;
		snapshot->nr_ranks++;
	}
}

void job_ranks_assign(struct snapshot *snapshot)
{
	vec_foreach(process, &snapshot->processes)
		(*process)->rank = (*process)->parent_rank = RANK_NONE;
	/* Labels can differ between the hosts of one job, so they only settle a clash. */
	if (!assign_cohort(snapshot, false))
		assign_cohort(snapshot, true);
	if (snapshot->world_size > MAX_WORLD_SIZE)
		snapshot->world_size = 0;
	identify_zombie(snapshot);
}
