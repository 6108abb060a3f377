// SPDX-License-Identifier: MIT
/* rusage COUNT CPU_MS PAGES THREADS: runs children in turn, and prints what wait4() says of each.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MAX_THREADS 16

static long cpu_ms, pages;

static void *work(void *unused)
{
	size_t page = getpagesize(), size = pages * page;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct timespec used;

	madvise(memory, size, MADV_NOHUGEPAGE);
	for (size_t at = 0; at < size; at += page)
		memory[at] = 1;
	do
		clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
	while (used.tv_sec * 1000 + used.tv_nsec / 1000000 < cpu_ms);
	return unused;
}

static void run_child(int nr_threads)
{
	pthread_t threads[MAX_THREADS];

	for (int i = 1; i < nr_threads; i++)
		pthread_create(&threads[i], NULL, work, NULL);
	work(NULL);
	for (int i = 1; i < nr_threads; i++)
		pthread_join(threads[i], NULL);
	_exit(0);
}

int main(int argc, char **argv)
{
	if (argc != 5 || atoi(argv[4]) > MAX_THREADS)
		return 2;
	cpu_ms = atol(argv[2]);
	pages = atol(argv[3]);
	for (int i = 0; i < atoi(argv[1]); i++) {
		pid_t pid = fork();
		struct rusage usage;

		if (!pid)
			run_child(atoi(argv[4]));
		wait4(pid, NULL, 0, &usage);
		printf("{\"pid\": %d, \"cpu_s\": %f, \"minor_faults\": %ld, \"switches\": %ld, "
		       "\"rss_peak_bytes\": %ld}\n",
		       pid,
		       (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
			       (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6,
		       usage.ru_minflt, usage.ru_nvcsw + usage.ru_nivcsw, usage.ru_maxrss * 1024);
	}
	return 0;
}
