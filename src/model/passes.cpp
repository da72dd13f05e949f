#include "xdna_gemm/passes.hpp"

#include <numeric>
#include <set>

#include "src/model/architecture.hpp"
#include "xdna_gemm/cost.hpp"

namespace xdna_gemm {
namespace {

// Without the dispatches, which keep neither side busy.
double pass_seconds(const ModelDescription& model, Index tokens, const Design& design) {
  double seconds = 0;
  for (const WorkloadGemm& gemm : training_workload(model, tokens, Weights::frozen)) {
    const Estimate estimate = estimate_plan(make_plan(gemm.shape, design));
    seconds += static_cast<double>(gemm.calls) * (estimate.seconds - estimate.dispatch_seconds);
  }
  return seconds;
}

}  // namespace

// A second pass brings every weight a second gradient, to copy out and add up. That takes the host about as
// long as the NPU needs for a thousand rows.
Index least_tokens_beside(Weights weights, const Design& design) {
  return weights == Weights::trained ? 4 * design.block().m : 1;
}

std::vector<Index> text_passes(const ModelDescription& model, Index batch, Index context, Weights weights,
                               const Design& design) {
  model::check_figure("tokens", context);
  model::check_figure("batch", batch, max_dimension / context);
  const Index tokens = batch * context;
  std::vector<Index> passes{tokens};
  if (design.format == Format::f32) return passes;
  const Index half = batch / 2 * context;
  const Index in_whole_blocks = half - half % std::lcm(context, design.block().m);
  std::optional<double> least;
  for (const Index smaller : std::set{in_whole_blocks, half}) {
    if (smaller < least_tokens_beside(weights, design)) continue;
    if (!least) least = pass_seconds(model, tokens, design);
    const double one = pass_seconds(model, smaller, design);
    const double other = pass_seconds(model, tokens - smaller, design);
    if (const double seconds = one + other - hidden_seconds(one, other); seconds < *least) {
      least = seconds;
      passes = {tokens - smaller, smaller};
    }
  }
  return passes;
}

}  // namespace xdna_gemm
