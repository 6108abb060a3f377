// SPDX-License-Identifier: MIT
/* A program with a runtime linked in, for a guest that has no libraries to probe. */
#include <stddef.h>
#include <unistd.h>

#define API __attribute__((noinline, used)) int
#define USE(value) __asm__ volatile("" : : "r"(value))

API cuModuleGetFunction(void **function, void *module, const char *name)
{
	USE(module);
	USE(*name);
	*function = (void *)function;
	return 0;
}

API cuLaunchKernel(void *function, unsigned x)
{
	USE(function);
	return usleep(x);
}

int main(void)
{
	int (*volatile get)(void **, void *, const char *) = cuModuleGetFunction;
	int (*volatile launch)(void *, unsigned) = cuLaunchKernel;
	void *function;

	get(&function, NULL, "gemm");
	for (int i = 0; i < 50; i++)
		launch(function, 1);
}
