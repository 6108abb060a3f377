// SPDX-License-Identifier: MIT
/*
 * Writes the synthetic dumps of a hung PyTorch job, one report per host of 8 ranks:
 *   generate_dumps DIRECTORY RANKS STUCK_RANK
 */
#include <fcntl.h>

#include "../unit/scene.h"

#define RANKS_PER_HOST 8
#define IDLE_THREADS 3
#define STAGES 16

static void write_rank(struct scene *scene, int rank, bool stuck)
{
	/* The stages of a pipeline wait at different lines. */
	AUTO_FREE char *waiting = xasprintf(PYTHON_MAIN ";stage@/src/pipeline.py:%d;%s",
					    100 + rank % STAGES, IN_BACKWARD + sizeof(PYTHON_MAIN));
	uint64_t blocked_ms = 300000 + rank % 1000;
	struct process process = scene_identity(scene, rank);

	process.pid = FIRST_PID + 100 * (rank % RANKS_PER_HOST);
	scene_process(scene, process, 'S');
	scene_thread(scene,
		     (struct pose){ stuck ? IN_DATASET : waiting, .blocked_ms = blocked_ms });
	for (uint32_t tid = 1; tid <= 1 + IDLE_THREADS; tid++)
		scene_thread(scene,
			     (struct pose){ tid == 1 && !stuck ? GLOO_BUSY : GLOO_IDLE, tid,
					    .blocked_ms = blocked_ms, .name = "pt_gloo_runloop" });
}

static int write_host(const char *directory, int first_rank, int ranks, int stuck_rank)
{
	AUTO_FREE char *host = xasprintf("node%05d", first_rank / RANKS_PER_HOST);
	AUTO_FREE char *path = xasprintf("%s/%s.xsysrep", directory, host);
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
	struct scene scene = { report_writer_new(fd, host), .world_size = ranks,
			       .time_ns = clock_now_ns() };

	for (int rank = first_rank; rank < MIN(ranks, first_rank + RANKS_PER_HOST); rank++)
		write_rank(&scene, rank, rank == stuck_rank);

	int err = report_finish(scene.writer);

	report_writer_free(scene.writer);
	return err;
}

int main(int argc, char **argv)
{
	if (argc != 4) {
		fputs("usage: generate_dumps DIRECTORY RANKS STUCK_RANK\n", stderr);
		return 2;
	}
	for (int rank = 0, ranks = atoi(argv[2]); rank < ranks; rank += RANKS_PER_HOST) {
		if (write_host(argv[1], rank, ranks, atoi(argv[3]))) {
			fprintf(stderr, "cannot write in %s\n", argv[1]);
			return 1;
		}
	}
	return 0;
}
