// On an NPU, a batch may run as two passes that are out of phase. The planner and the fine-tuner both cut it
// here, so that a manifest lists the products that will run. The cost model chooses, and never a timing.
#pragma once

#include <algorithm>

#include "xdna_gemm/design.hpp"
#include "xdna_gemm/workload.hpp"

namespace xdna_gemm {

// The fewest tokens in the smaller of two passes.
XDNA_GEMM_API Index least_tokens_beside(Weights weights, const Design& design);

// Of the NPU's time for two passes: a modest guess at what is hidden, so that one block of rows never becomes
// two.
constexpr double hidden_seconds(double one, double other) { return 0.75 * std::min(one, other); }

// The tokens in each pass over `batch` sequences of `context` tokens of text: one, or two with the larger
// first.
XDNA_GEMM_API std::vector<Index> text_passes(const ModelDescription& model, Index batch, Index context,
                                             Weights weights, const Design& design);

// As for one pass.
XDNA_GEMM_API std::vector<WorkloadGemm> training_workload(const ModelDescription& model,
                                                          std::span<const Index> passes, Weights weights);

}  // namespace xdna_gemm
