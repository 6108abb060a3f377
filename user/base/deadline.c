// SPDX-License-Identifier: MIT
#include "base/deadline.h"

#include <pthread.h>
#include <signal.h>

#include "base/clock.h"
#include "base/map.h"

/* Past this many stuck threads, calls time out at once. */
#define MAX_STUCK_THREADS 256
#define MAX_STUCK_PER_SUBJECT 4
/* With a call stuck on a subject, the next one most likely will be. */
#define SUSPECT_WAIT_NS (20 * NS_PER_MS)
#define LOOK_EVERY_NS (100 * NS_PER_MS)

struct worker {
	struct worker *next_idle;
	pthread_cond_t changed;
	clockid_t cpu_clock;
	int (*work)(void *job); /* NULL while idle */
	void *job;
	uint64_t subject;
	int result;
	bool abandoned;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct worker *idle_workers;
static unsigned int stuck_threads;
static struct map stuck_by_subject;

static void count_stuck(const struct worker *worker, int change)
{
	uint64_t count = map_get(&stuck_by_subject, worker->subject) + change;

	stuck_threads += change;
	if (count)
		map_set(&stuck_by_subject, worker->subject, count);
	else
		map_remove(&stuck_by_subject, worker->subject);
}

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
	count_stuck(worker, -1);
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
	pthread_getcpuclockid(thread, &worker->cpu_clock);
	pthread_detach(thread);
	return worker;
}

static void worker_await(struct worker *worker, uint64_t deadline_ns, uint64_t quiet_ns)
{
	uint64_t alive_ns = clock_now_ns(), cpu_ns = 0;

	for (uint64_t now_ns = alive_ns;
	     worker->work && now_ns < deadline_ns && now_ns - alive_ns < quiet_ns;) {
		uint64_t until_ns = MIN(deadline_ns, now_ns + MIN(quiet_ns, LOOK_EVERY_NS)),
			 before_ns = cpu_ns;
		struct timespec until = { until_ns / NS_PER_S, until_ns % NS_PER_S };

		if (pthread_cond_clockwait(&worker->changed, &lock, CLOCK_MONOTONIC, &until))
			cpu_ns = clock_read_ns(worker->cpu_clock);
		now_ns = clock_now_ns();
		if (cpu_ns != before_ns)
			alive_ns = now_ns;
	}
}

static int worker_run(struct worker *worker, void *job, size_t size, uint64_t deadline_ns,
		      uint64_t quiet_ns)
{
	worker->job = xmemdup(job, size);
	pthread_cond_signal(&worker->changed);
	worker_await(worker, deadline_ns, quiet_ns);
	if (worker->work) {
		worker->abandoned = true;
		count_stuck(worker, 1);
		return -ETIMEDOUT;
	}
	memcpy(job, worker->job, size);
	free(worker->job);
	worker->next_idle = idle_workers;
	idle_workers = worker;
	return worker->result;
}

int deadline_call_while_alive(uint64_t subject, int (*work)(void *job), void *job, size_t size,
			      uint64_t deadline_ns, uint64_t quiet_ns)
{
	int result = -ETIMEDOUT;

	if (clock_now_ns() >= deadline_ns)
		return result;
	pthread_mutex_lock(&lock);

	uint64_t stuck = subject ? map_get(&stuck_by_subject, subject) : 0;
	struct worker *worker = stuck >= MAX_STUCK_PER_SUBJECT ? NULL : worker_get();

	if (worker) {
		worker->work = work;
		worker->subject = subject;
		result = worker_run(worker, job, size, deadline_ns,
				    stuck ? SUSPECT_WAIT_NS : quiet_ns);
	}
	pthread_mutex_unlock(&lock);
	return result;
}

int deadline_call_on(uint64_t subject, int (*work)(void *job), void *job, size_t size,
		     uint64_t deadline_ns)
{
	return deadline_call_while_alive(subject, work, job, size, deadline_ns, UINT64_MAX);
}

int deadline_call(int (*work)(void *job), void *job, size_t size, uint64_t deadline_ns)
{
	return deadline_call_on(0, work, job, size, deadline_ns);
}

void deadline_forget_threads(void)
{
	pthread_mutex_init(&lock, NULL);
	idle_workers = NULL;
	stuck_threads = 0;
	stuck_by_subject = (struct map){};
}

uint64_t deadline_share(uint64_t final_ns)
{
	uint64_t now_ns = clock_now_ns();

	return now_ns + (MAX(final_ns, now_ns) - now_ns) / (3 + deadline_stuck_threads());
}

unsigned int deadline_stuck_threads(void)
{
	pthread_mutex_lock(&lock);

	unsigned int count = stuck_threads;

	pthread_mutex_unlock(&lock);
	return count;
}
