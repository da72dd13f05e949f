// How many of a product's columns the NPU should take: pure functions of a shape and of its costs.
#pragma once

#include <functional>

#include "xdna_gemm/shape.hpp"

namespace xdna_gemm::shared {

// `share` of them, to the nearest whole block. The last block may be short.
Index columns_for_share(double share, Index columns, Index block_columns);

// Of a whole product, in seconds.
struct Costs {
  double on_cpu = 0;
  double staging_a = 0;      // the same for any share
  double other_staging = 0;  // of B, and finishing C: in proportion to the share
  std::function<double(Index columns)> on_npu;
};

// A product that is submitted leaves the NPU at work while the host stages and finishes others. A part
// that runs out of phase also leaves the host the other parts' attention, norms and adapters.
enum class Caller { waits, submits, takes_turns };

double seconds_with(Index npu_columns, Index columns, const Costs& costs, Caller caller);

// 0 unless the gain is clear.
Index best_columns(Index columns, Index block_columns, const Costs& costs, Caller caller);

}  // namespace xdna_gemm::shared
