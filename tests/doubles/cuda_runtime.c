// SPDX-License-Identifier: MIT
/*
 * The runtime API over a driver's double: libcudart, the PPU's libhggcrt, or HIP. PREFIX is its own
 * prefix, and DRIVER that of the driver.
 */
#include "runtime_double.h"

#define BELOW(name) NAMED(DRIVER, name)

struct dim3 {
	unsigned x, y, z;
};

int BELOW(LaunchKernel)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
			unsigned, void *, void **, void **);
int BELOW(MemAlloc_v2)(void **, size_t);
int BELOW(MemcpyHtoD_v2)(void *, const void *, size_t);
int BELOW(StreamSynchronize)(void *);

/* The driver gets a handle whose name it has never been told. */
API(LaunchKernel)
(void *stub, struct dim3 grid, struct dim3 block, void **arguments, size_t shared, void *stream)
{
	return BELOW(LaunchKernel)((char *)stub + 1, grid.x, grid.y, grid.z, block.x, block.y,
				   block.z, shared, stream, arguments, NULL);
}

API(Malloc)(void **address, size_t bytes)
{
	return BELOW(MemAlloc_v2)(address, bytes);
}

API(Memcpy)(void *to, const void *from, size_t bytes, int kind)
{
	return BELOW(MemcpyHtoD_v2)(to, from, bytes);
}

API(StreamSynchronize)(void *stream)
{
	return BELOW(StreamSynchronize)(stream);
}
