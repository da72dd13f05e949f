// Shapes other than GPT-2's, against oneDNN.

#include <cmath>

#include "bench/onednn.hpp"

namespace xdna_gemm::bench {
namespace {

void shapes(benchmark::State& state, int threads) {
  Operands operands;
  const std::vector<Times> times =
      race(state, other_shapes(operands), {library({.threads = threads}), onednn(OneDnnInputs::converted)});
  double log_ratios = 0;
  for (const auto& [kind, seconds] : times[0].by_kind) {
    const double ratio = times[1].by_kind.at(kind) / seconds;
    state.counters[kind + ": x oneDNN"] = ratio;
    log_ratios += std::log(ratio);
  }
  state.counters["geometric mean: x oneDNN"] =
      std::exp(log_ratios / static_cast<double>(times[0].by_kind.size()));
}

const bool shapes_added = add_benchmark("shapes", 5, shapes);

}  // namespace
}  // namespace xdna_gemm::bench
