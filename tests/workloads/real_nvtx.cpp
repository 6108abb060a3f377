// SPDX-License-Identifier: MIT
// Ranges through NVIDIA's own headers, which link to no library.
#include <nvtx3/nvtx3.hpp>
#include <unistd.h>

struct training {
	static constexpr const char *name = "training";
};

int main()
{
	nvtx3::registered_string_in<training> backward("backward");
	nvtxRangeId_t epoch = nvtxRangeStartA("epoch");

	for (int step = 0; step < 3; step++) {
		nvtxRangePushA(step == 1 ? "second step" : "step");
		{
			nvtx3::scoped_range_in<training> range(backward);
			usleep(10000);
		}
		nvtxMarkA("checkpoint");
		nvtxRangePop();
	}
	nvtxRangeEnd(epoch);
}
