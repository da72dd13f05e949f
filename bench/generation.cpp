// A few rows against GPT-2's packed weights, as when it generates text.

#include "bench/limit.hpp"
#include "bench/onednn.hpp"

namespace xdna_gemm::bench {
namespace {

void generate(benchmark::State& state, int threads) {
  Operands operands;
  const Index row_counts[] = {1, 2, 4, 8, 16};
  const std::vector<Call> calls = generation(operands, row_counts);
  const std::vector<Times> times =
      race(state, calls,
           {library_with_packed_weights({.threads = threads}), memory_limit(threads),
            arithmetic_limit(threads), onednn(OneDnnInputs::packed_weights)});
  double weight_bytes = 0;
  for (const Call& call : calls) {
    if (call.a.rows == 1) weight_bytes += static_cast<double>(call.b.rows * call.b.cols * sizeof(Bf16));
  }
  for (const auto& [kind, seconds] : times[0].by_kind) {
    state.counters[kind + ": ms"] = seconds * 1e3;
    state.counters[kind + ": GB/s"] = weight_bytes / seconds / 1e9;
    state.counters[kind + ": % of bandwidth"] = 100 * times[1].by_kind.at(kind) / seconds;
    state.counters[kind + ": % of the limit"] = 100 * times[2].by_kind.at(kind) / seconds;
    state.counters[kind + ": x oneDNN"] = times[3].by_kind.at(kind) / seconds;
  }
}

const bool generation_added = add_benchmark("generation", 9, generate);

}  // namespace
}  // namespace xdna_gemm::bench
