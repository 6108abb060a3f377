// SPDX-License-Identifier: MIT
/*
 * Ranks pass a number round a ring and meet at a barrier, forever: mpi_ring [STALLED_RANK [spin]].
 * The stalled rank stops before its send, so the next waits for its message and the rest for both.
 * One rank prints "ready" once that has happened, or once a healthy ring has turned.
 * With RING_STEPS in the environment, it ends after that many turns.
 */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define STALL_AT_STEP 3

static volatile unsigned long spins;

static void announce(void)
{
	puts("ready");
	fflush(stdout);
}

static __attribute__((noinline)) void stall_here(bool spin)
{
	announce();
	for (;;)
		spins += spin ? 1 : sleep(1000);
}

int main(int argc, char **argv)
{
	int stalled = argc > 1 ? atoi(argv[1]) : -1, rank, size;
	const char *steps = getenv("RING_STEPS");

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	for (long step = 0; !steps || step < atol(steps); step++) {
		MPI_Request requests[2];
		long received;

		MPI_Irecv(&received, 1, MPI_LONG, (rank + size - 1) % size, 0, MPI_COMM_WORLD,
			  &requests[0]);
		if (step == STALL_AT_STEP && rank == stalled)
			stall_here(argc > 2);
		if (step == STALL_AT_STEP && stalled < 0 && !rank)
			announce();
		usleep(1000 * (1 + (step + rank) % 3));
		MPI_Isend(&step, 1, MPI_LONG, (rank + 1) % size, 0, MPI_COMM_WORLD, &requests[1]);
		MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
		MPI_Barrier(MPI_COMM_WORLD);
	}
	return MPI_Finalize();
}
