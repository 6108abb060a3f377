// SPDX-License-Identifier: MIT
// Runs real OpenCL kernels, checks what they computed, and leaks one buffer.
#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>

static const char *source = "kernel void add_one(global int *x) { x[get_global_id(0)] += 1; }\n"
			    "kernel void twice(global int *x) { x[get_global_id(0)] *= 2; }\n";

extern "C" __attribute__((noinline)) bool leak_buffer(cl_context context)
{
	return clCreateBuffer(context, CL_MEM_READ_WRITE, 12345, nullptr, nullptr);
}

int main()
{
	static int values[1024];
	size_t count = 1024;
	cl_platform_id platform;
	cl_device_id device;

	if (clGetPlatformIDs(1, &platform, nullptr) ||
	    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr))
		return 2;

	cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
	cl_command_queue queue =
		clCreateCommandQueueWithProperties(context, device, nullptr, nullptr);
	cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
	cl_mem buffer =
		clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof(values), nullptr, nullptr);

	clBuildProgram(program, 1, &device, "", nullptr, nullptr);
	leak_buffer(context);
	clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, sizeof(values), values, 0, nullptr,
			     nullptr);
	// The second kernel is likely to get the handle of the first.
	for (int second = 0; second < 2; second++) {
		cl_kernel kernel = clCreateKernel(program, second ? "twice" : "add_one", nullptr);

		clSetKernelArg(kernel, 0, sizeof(buffer), &buffer);
		for (int i = 0; i < (second ? 3 : 20); i++)
			clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &count, nullptr, 0,
					       nullptr, nullptr);
		clFinish(queue);
		clReleaseKernel(kernel);
	}
	clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 400, values, 0, nullptr, nullptr);
	clReleaseMemObject(buffer);
	return values[99] != 160;
}
