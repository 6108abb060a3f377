// SPDX-License-Identifier: MIT
/* What a device can report, in words that suit every vendor. */
#pragma once

#include "target/settings.h"
#include "report/model.h"

enum device_metric {
	DEVICE_BUSY,
	DEVICE_CORE,
	DEVICE_OCCUPANCY,
	DEVICE_TENSOR,
	DEVICE_VECTOR,
	DEVICE_FP64,
	DEVICE_FP32,
	DEVICE_FP16,
	DEVICE_INTEGER,
	DEVICE_TENSOR_FP64,
	DEVICE_TENSOR_FP16,
	DEVICE_TENSOR_INT8,

	DEVICE_AI_CPU,
	DEVICE_CONTROL_CPU,

	DEVICE_MEMORY_TOTAL,
	DEVICE_MEMORY_USED,
	DEVICE_MEMORY_BUSY,
	DEVICE_MEMORY_BANDWIDTH,
	DEVICE_LLC_READ_HITS,
	DEVICE_LLC_WRITE_HITS,
	DEVICE_LLC_THROUGHPUT,
	DEVICE_PROCESS_MEMORY,

	/* Each RX is followed by its TX. */
	DEVICE_PCIE_RX,
	DEVICE_PCIE_TX,
	DEVICE_NVLINK_RX,
	DEVICE_NVLINK_TX,
	DEVICE_HCCS_RX,
	DEVICE_HCCS_TX,
	DEVICE_ROCE_RX,
	DEVICE_ROCE_TX,
	DEVICE_UB_RX,
	DEVICE_UB_TX,

	DEVICE_POWER,
	DEVICE_POWER_LIMIT,
	DEVICE_ENERGY,
	DEVICE_VOLTAGE,
	DEVICE_TEMPERATURE,
	DEVICE_MEMORY_TEMPERATURE,
	DEVICE_CORE_CLOCK,
	DEVICE_MEMORY_CLOCK,
	DEVICE_POWER_THROTTLED,
	DEVICE_THERMAL_THROTTLED,
	DEVICE_HARDWARE_THROTTLED,

	DEVICE_VIDEO_DECODER,
	DEVICE_VIDEO_ENCODER,
	DEVICE_JPEG_DECODER,
	DEVICE_JPEG_ENCODER,
	DEVICE_IMAGE_PROCESSOR,
	DEVICE_OPTICAL_FLOW,
	NR_DEVICE_METRICS,
};

/* A set of them. */
#define METRIC_BIT(metric) (UINT64_C(1) << (metric))
#define METRIC_RANGE(first, last) (METRIC_BIT((last) + 1) - METRIC_BIT(first))

extern const struct metric device_metrics[NR_DEVICE_METRICS];
/* By enum aic_group; ends with NULL. */
extern const char *const aic_group_names[];

/* The metrics that -r=@type asks for. */
uint64_t device_metrics_of_type(enum collect_type type);
/* Those that stand in for msprof's @group on other vendors' devices, if any do. */
uint64_t device_metrics_of_group(enum aic_group group);
