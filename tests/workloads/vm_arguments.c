// SPDX-License-Identifier: MIT
/* vm_arguments: calls functions with the names and signatures of NCCL's and cuBLAS's, 20 times
 * each. */
#include <stddef.h>
#include <unistd.h>

/* So that the compiler passes every argument, used or not. */
#define OPAQUE __attribute__((weak))
#define NCCL_FLOAT32 7

/* Its last two arguments are on the stack on x86-64, and in registers on arm64. */
OPAQUE int ncclReduce(const void *from, void *to, size_t count, int type, int operation, int root,
		      void *communicator, void *stream)
{
	usleep(1000);
	return root;
}

/* The batch count is on the stack on both. */
OPAQUE int cublasSgemmStridedBatched(void *handle, int transpose_a, int transpose_b, int m, int n,
				     int k, const float *alpha, const float *a, int lda,
				     long long stride_a, const float *b, int ldb,
				     long long stride_b, const float *beta, float *c, int ldc,
				     long long stride_c, int batch)
{
	return 0;
}

int main(void)
{
	static long communicator;

	for (int i = 0; i < 20; i++) {
		ncclReduce(NULL, NULL, 1000, NCCL_FLOAT32, 0, i < 3, &communicator, NULL);
		cublasSgemmStridedBatched(NULL, 0, 0, 2, 3, 5, NULL, NULL, 0, 0, NULL, 0, 0, NULL,
					  NULL, 0, 0, 7);
	}
	return 0;
}
