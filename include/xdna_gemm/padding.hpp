// The NPU multiplies whole blocks, of 256 rows in the usual designs, and pads whatever is less. Where sizes
// vary, as chats' lengths do, the CPU can take the ragged edges instead.
#pragma once

#include "xdna_gemm/context.hpp"
#include "xdna_gemm/cost.hpp"

namespace xdna_gemm {

// The most of a product's work on the NPU that may be padding, each from 0 to 1.
struct PaddingLimits {
  double rows = 0.1;     // along M
  double columns = 0.1;  // along K and N together
};

// A context over the same backend and cache, which keeps those limits by leaving C's last rows and columns,
// or the last terms of its sums, to the CPU. Within them, the cost model chooses. The choice follows from a
// product's shape and epilogue, and never from timing. Its counters are those of `context` plus those edges.
// On `cpu` it returns `context`.
XDNA_GEMM_API Context limit_padding(const Context& context, PaddingLimits limits = {});

// The share of the NPU's work so far that has been padding. 0 if it has done none.
XDNA_GEMM_API double padding_waste(const Context& context);

// What a context would do with a product that has no activation, before any npu_share. Times are estimates.
struct NpuPortion {
  Shape shape = {};   // from the first row, term and column on
  Shape padded = {};  // all 0 if the NPU gets nothing
  Estimate on_npu = {};
  double cpu_seconds = 0;  // for the rest, at 1 TFLOP/s
};

XDNA_GEMM_API NpuPortion npu_portion(const Context& context, Shape product);

}  // namespace xdna_gemm
