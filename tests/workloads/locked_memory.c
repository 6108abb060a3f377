// SPDX-License-Identifier: MIT
/*
 * locked_memory FILE: FILE is on a stalling_fs that has stalled when a line comes on stdin. One
 * thread then waits for a page of it. After another line, the main thread waits for that page too,
 * inside mmap(), which keeps the memory map locked: so reading the command line waits as well.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>

static void *touch(void *page)
{
	return *(volatile char *)page ? page : NULL;
}

int main(int argc, char **argv)
{
	int uncached = open(argv[1], O_RDONLY | O_SYNC), cached = open(argv[1], O_RDONLY);
	void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, cached, 0);
	pthread_t thread;

	puts("ready");
	fflush(stdout);
	getchar();
	pthread_create(&thread, NULL, touch, page);
	getchar();
	return mmap(NULL, 1, PROT_READ, MAP_PRIVATE, uncached, 0) == MAP_FAILED;
}
