#include "backends/shared/split.hpp"

#include <algorithm>
#include <utility>

namespace xdna_gemm::shared {

Index columns_for_share(double share, Index columns, Index block_columns) {
  const double wanted = share * static_cast<double>(columns);
  const Index below = static_cast<Index>(wanted) / block_columns * block_columns;
  const Index above = std::min(columns, below + block_columns);
  return wanted - static_cast<double>(below) < static_cast<double>(above) - wanted ? below : above;
}

double seconds_with(Index npu_columns, Index columns, const Costs& costs, Caller caller) {
  if (npu_columns == 0) return costs.on_cpu;
  const double share = static_cast<double>(npu_columns) / static_cast<double>(columns);
  const double staging = costs.staging_a + share * costs.other_staging;
  const double on_cpu = (1 - share) * costs.on_cpu;
  const double on_npu = costs.on_npu(npu_columns);
  if (caller == Caller::waits) return staging + std::max(on_cpu, on_npu);
  // The rest of a training step takes the CPU at least a tenth as long as its products would.
  const double other_work = caller == Caller::takes_turns ? 0.1 * costs.on_cpu : 0;
  return std::max(staging + on_cpu, on_npu - other_work);
}

Index best_columns(Index columns, Index block_columns, const Costs& costs, Caller caller) {
  // The costs are rough, and a wrong guess must not make the CPU wait for a slow NPU.
  constexpr double worthwhile = 0.9;
  constexpr int shares_tried = 48;
  Index best = 0;
  double least = worthwhile * costs.on_cpu;
  Index previous = 0;
  for (int i = 1; i <= shares_tried; ++i) {
    const Index tried = columns_for_share(1.0 * i / shares_tried, columns, block_columns);
    if (std::exchange(previous, tried) == tried) continue;
    const double seconds = seconds_with(tried, columns, costs, caller);
    if (seconds >= least) continue;
    least = seconds;
    best = tried;
  }
  return best;
}

}  // namespace xdna_gemm::shared
