// SPDX-License-Identifier: MIT
/* What tools/quickstart profiles: a toy training loop that keeps waiting for its data loader. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define SIZE 192
#define SECONDS 3
#define STORAGE_LATENCY_US 12000
#define NOINLINE __attribute__((noinline))

typedef float matrix[SIZE][SIZE];

static matrix batch, weights, activations, gradients;
static sem_t batch_wanted, batch_ready;

static NOINLINE void read_shard(void)
{
	if (usleep(STORAGE_LATENCY_US))
		perror("usleep");
}

static NOINLINE void decode_batch(void)
{
	for (int row = 0; row < SIZE; row++)
		for (int column = 0; column < SIZE; column++)
			batch[row][column] = (float)drand48();
}

static void *load_batches(void *unused)
{
	pthread_setname_np(pthread_self(), "loader");
	while (!sem_wait(&batch_wanted)) {
		read_shard();
		decode_batch();
		sem_post(&batch_ready);
	}
	return unused;
}

static NOINLINE void wait_for_batch(void)
{
	sem_post(&batch_wanted);
	if (sem_wait(&batch_ready))
		perror("sem_wait");
}

static NOINLINE void multiply(matrix out, matrix left, matrix right)
{
	for (int row = 0; row < SIZE; row++) {
		for (int column = 0; column < SIZE; column++) {
			float sum = 0;

			for (int i = 0; i < SIZE; i++)
				sum += left[row][i] * right[i][column];
			out[row][column] = sum / SIZE;
		}
	}
}

static NOINLINE float forward(void)
{
	multiply(activations, batch, weights);
	return activations[0][0];
}

static NOINLINE void backward(void)
{
	multiply(gradients, activations, weights);
	multiply(gradients, batch, activations);
	for (int row = 0; row < SIZE; row++)
		weights[row][row] += 1 - gradients[row][row];
}

int main(void)
{
	pthread_t loader;
	float output = 0;
	int steps = 0;

	sem_init(&batch_wanted, 0, 0);
	sem_init(&batch_ready, 0, 0);
	pthread_create(&loader, NULL, load_batches, NULL);
	for (time_t end = time(NULL) + SECONDS; time(NULL) <= end; steps++) {
		wait_for_batch();
		output = forward();
		backward();
	}
	printf("sample_job: %d steps, last output %.3f\n", steps, output);
	return 0;
}
