// SPDX-License-Identifier: MIT
#include "base/deadline.h"

#include <pthread.h>
#include <signal.h>

#include "base/clock.h"

/* Past this many stuck threads, calls time out at once. */
#define MAX_STUCK_THREADS 256

struct worker {
	struct worker *next_idle;
	pthread_cond_t changed;
	int (*work)(void *job); /* NULL while idle */
	void *job;
	int result;
	bool abandoned;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct worker *idle_workers;
static unsigned int stuck_threads;

static void *worker_main(void *argument)
{
	struct worker *worker = argument;

	pthread_mutex_lock(&lock);
	while (!worker->abandoned) {
		while (!worker->work)
			pthread_cond_wait(&worker->changed, &lock);
		pthread_mutex_unlock(&lock);

		int result = worker->work(worker->job);

		pthread_mutex_lock(&lock);
		worker->result = result;
		worker->work = NULL;
		pthread_cond_signal(&worker->changed);
	}
	stuck_threads--;
	pthread_mutex_unlock(&lock);
	pthread_cond_destroy(&worker->changed);
	free(worker->job);
	free(worker);
	return NULL;
}

static struct worker *worker_get(void)
{
	struct worker *worker = idle_workers;
	sigset_t all, old;
	pthread_t thread;

	if (worker) {
		idle_workers = worker->next_idle;
		return worker;
	}
	if (stuck_threads >= MAX_STUCK_THREADS)
		return NULL;
	worker = xcalloc(1, sizeof(*worker));
	pthread_cond_init(&worker->changed, NULL);

	/* Signals are the main thread's, but a fault on a truncated file must reach its handler. */
	sigfillset(&all);
	sigdelset(&all, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &all, &old);

	int err = pthread_create(&thread, NULL, worker_main, worker);

	pthread_sigmask(SIG_SETMASK, &old, NULL);
	if (err) {
		free(worker);
		return NULL;
	}
	pthread_detach(thread);
	return worker;
}

static int worker_run(struct worker *worker, void *job, size_t size, uint64_t deadline_ns)
{
	struct timespec until = { deadline_ns / NS_PER_S, deadline_ns % NS_PER_S };

	worker->job = xmemdup(job, size);
	pthread_cond_signal(&worker->changed);
	while (worker->work &&
	       !pthread_cond_clockwait(&worker->changed, &lock, CLOCK_MONOTONIC, &until))
		;
	if (worker->work) {
		worker->abandoned = true;
		stuck_threads++;
		return -ETIMEDOUT;
	}
	memcpy(job, worker->job, size);
	free(worker->job);
	worker->next_idle = idle_workers;
	idle_workers = worker;
	return worker->result;
}

int deadline_call(int (*work)(void *job), void *job, size_t size, uint64_t deadline_ns)
{
	int result = -ETIMEDOUT;

	if (clock_now_ns() >= deadline_ns)
		return result;
	pthread_mutex_lock(&lock);

	struct worker *worker = worker_get();

	if (worker) {
		worker->work = work;
		result = worker_run(worker, job, size, deadline_ns);
	}
	pthread_mutex_unlock(&lock);
	return result;
}

void deadline_forget_threads(void)
{
	pthread_mutex_init(&lock, NULL);
	idle_workers = NULL;
	stuck_threads = 0;
}

uint64_t deadline_share(uint64_t final_ns)
{
	uint64_t now_ns = clock_now_ns();

	return now_ns + (MAX(final_ns, now_ns) - now_ns) / 3;
}

unsigned int deadline_stuck_threads(void)
{
	pthread_mutex_lock(&lock);

	unsigned int count = stuck_threads;

	pthread_mutex_unlock(&lock);
	return count;
}
