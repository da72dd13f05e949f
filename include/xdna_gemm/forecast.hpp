// Whether an NPU would pay, before anything is installed. It times this CPU and the staging, and takes the
// NPU's own part from the cost model.
#pragma once

#include <span>

#include "xdna_gemm/context.hpp"
#include "xdna_gemm/workload.hpp"

namespace xdna_gemm {

// Of all of a workload's products. Only the first is measured; the others are estimates.
struct Forecast {
  double cpu_seconds = 0;
  double npu_seconds = 0;      // with the host's staging
  double shared_seconds = 0;   // under automatic_share, with dW submitted
  double staging_seconds = 0;  // the host's part of npu_seconds
};

// Takes a few seconds. It reads the options' design, threads and CPU target. `npu_speed` scales the cost
// model.
XDNA_GEMM_API Forecast forecast(std::span<const WorkloadGemm> workload, const ContextOptions& options = {},
                                double npu_speed = 1);

}  // namespace xdna_gemm
