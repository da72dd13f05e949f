// An NPU must be kept busy for a while before it is timed.
#pragma once

namespace xdna_gemm {

// It suspends after 5 s idle, and its clock then takes 3.5 s to rise.
inline constexpr double npu_warm_up_seconds = 4;

}  // namespace xdna_gemm
