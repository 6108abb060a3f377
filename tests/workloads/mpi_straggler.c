// SPDX-License-Identifier: MIT
/* mpi_straggler RANK DELAY_MS STEPS: that rank comes late to every collective. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	static double values[1000];
	MPI_Comm half;
	int rank;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &half);
	if (!rank)
		printf("ready\n");
	fflush(stdout);
	for (int step = 0; step < atoi(argv[3]); step++) {
		if (rank == atoi(argv[1]))
			usleep(atoi(argv[2]) * 1000);
		MPI_Allreduce(MPI_IN_PLACE, values, 1000, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
	}
	MPI_Bcast(values, 3, MPI_SHORT, 0, half);
	return MPI_Finalize();
}
