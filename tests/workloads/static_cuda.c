// SPDX-License-Identifier: MIT
/*
 * A program as nvcc makes it, to be linked with the double of the runtime and -DDRIVER=loaded. It
 * has a section of device code, needs no CUDA library, and loads the driver at its first call.
 */
#include <dlfcn.h>
#include <stddef.h>

struct dim3 {
	unsigned x, y, z;
};

int cudaLaunchKernel(void *, struct dim3, struct dim3, void **, size_t, void *);
int cudaMemcpy(void *, const void *, size_t, int);

__attribute__((used, section(".nv_fatbin"))) static const char device_code[] = "kernel";

#define FORWARD(name)                                                                            \
	int loaded##name(long a, long b, long c, long d, long e, long f, long g, long h, long i) \
	{                                                                                        \
		int (*function)() = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cu" #name);         \
                                                                                                 \
		return function(a, b, c, d, e, f, g, h, i);                                      \
	}

FORWARD(LaunchKernel)
FORWARD(MemAlloc_v2)
FORWARD(MemcpyHtoD_v2)
FORWARD(StreamSynchronize)

int main(void)
{
	for (int i = 0; i < 10; i++) {
		cudaLaunchKernel(NULL, (struct dim3){ 2, 3, 4 }, (struct dim3){}, NULL, 0, NULL);
		cudaMemcpy(NULL, NULL, 100, 1);
	}
}
