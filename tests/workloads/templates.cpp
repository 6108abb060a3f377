// SPDX-License-Identifier: MIT
#include <vector>

#include "burn.h"

namespace model
{
template <typename T> struct Layer {
	FRAME void forward(const std::vector<T> &)
	{
		burn(300);
	}
};
} // namespace model

int main()
{
	model::Layer<float>().forward({});
	KEEP_FRAME();
}
