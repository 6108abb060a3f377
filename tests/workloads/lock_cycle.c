// SPDX-License-Identifier: MIT
/*
 * N threads each hold a mutex and wait for the next one's: lock_cycle N. The main thread waits for
 * one of them too, without being part of the cycle. Each of the N prints its thread id.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_THREADS 16

static pthread_mutex_t mutexes[MAX_THREADS];
static pthread_barrier_t all_locked;
static long count;

static void *take_two_locks(void *first)
{
	pthread_mutex_t *own = first;

	pthread_mutex_lock(own);
	printf("%d\n", gettid());
	fflush(stdout);
	pthread_barrier_wait(&all_locked);
	pthread_mutex_lock(&mutexes[(own - mutexes + 1) % count]);
	abort();
}

int main(int argc, char **argv)
{
	count = argc > 1 ? atol(argv[1]) % MAX_THREADS : 2;
	pthread_barrier_init(&all_locked, NULL, count + 1);
	for (long i = 0; i < count; i++)
		pthread_create(&(pthread_t){ 0 }, NULL, take_two_locks, &mutexes[i]);
	pthread_barrier_wait(&all_locked);
	return pthread_mutex_lock(&mutexes[0]);
}
