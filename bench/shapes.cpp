// Shapes other than GPT-2's, against the peers.

#include <cmath>
#include <cstdlib>

#include "bench/peers.hpp"

namespace xdna_gemm::bench {
namespace {

template <std::vector<Call> (*make_calls)(Operands&)>
void shapes(benchmark::State& state, int threads) {
  Operands operands;
  const PeerRace result(state, make_calls(operands), threads);
  const auto& ours = result.times[0].by_kind;
  double log_ratios = 0;
  for (const auto& [kind, seconds] : ours) {
    state.counters[kind + ": ms"] = seconds * 1e3;
    log_ratios += std::log(result.compare(state, kind));
  }
  state.counters["geometric mean: x the faster"] = std::exp(log_ratios / static_cast<double>(ours.size()));
}

// Another seed gives shapes that nothing has been tuned to.
std::vector<Call> drawn_by_seed(Operands& operands) {
  const char* const seed = std::getenv("XDNA_GEMM_BENCH_SEED");
  return drawn_shapes(operands, seed != nullptr ? std::stoi(seed) : 1);
}

const bool shapes_added = add_benchmark("shapes/small", 25, shapes<small_shapes>) &&
                          add_benchmark("shapes/large", 5, shapes<large_shapes>) &&
                          add_benchmark("shapes/lora", 15, shapes<lora_shapes>) &&
                          add_benchmark("drawn", 5, shapes<drawn_by_seed>) &&
                          add_benchmark("tiny", 100, shapes<tiny_shapes>);

}  // namespace
}  // namespace xdna_gemm::bench
