// One product on the NPU and the CPU at once. The NPU takes C's first columns, and `cpu` the rest.
#pragma once

#include <string_view>

#include "xdna_gemm/export.h"
#include "xdna_gemm/shape.hpp"

namespace xdna_gemm {

// As ContextOptions::npu_share: choose for each shape, from rates measured when the first large product
// comes.
inline constexpr double automatic_share = -1;

// "auto", or a number from 0 to 1.
XDNA_GEMM_API double parse_npu_share(std::string_view text);

struct ShareChoice {
  Shape shape;
  Index npu_columns = 0;
  friend bool operator==(const ShareChoice&, const ShareChoice&) = default;
};

// What one side has done since its context was made. Seconds are the caller's, summed over calling threads.
struct SideCounters {
  Index products = 0;  // one that is shared counts on both sides
  double flops = 0;
  double staging_seconds = 0;    // converting inputs into the NPU's buffers, and starting launches
  double waiting_seconds = 0;    // for a launch; `sim` computes here
  double finishing_seconds = 0;  // the epilogue, out of the NPU's buffers
  double computing_seconds = 0;  // on `cpu` and `exact`, which do all three in one pass
};

struct Counters {
  SideCounters cpu;
  SideCounters npu;  // `exact`, `sim` or `xrt`
};

}  // namespace xdna_gemm
