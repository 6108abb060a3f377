// SPDX-License-Identifier: MIT
/* Its stack is a page that userfaultfd never delivers, so whoever reads it waits for good. */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define STACK_BYTES (256 << 10)

static void *sleeps(void *unused)
{
	pause();
	return unused;
}

int main(void)
{
	char *stack =
		mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct uffdio_register range = { .range = { (unsigned long)stack, STACK_BYTES },
					 .mode = UFFDIO_REGISTER_MODE_MISSING };
	int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, stack, STACK_BYTES);
	pthread_create(&thread, &attributes, sleeps, NULL);
	puts("ready");
	fflush(stdout);
	getchar();
	if (ioctl(fd, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }) ||
	    ioctl(fd, UFFDIO_REGISTER, &range) || madvise(stack, STACK_BYTES, MADV_DONTNEED))
		puts("unsupported");
	else
		puts("wedged");
	fflush(stdout);
	return pause();
}
