// A GPT-2 step's GEMMs on the AVX2 target, which Ryzen CPUs before Zen 4 use, against OpenBLAS.

#include "bench/blas.hpp"

namespace xdna_gemm::bench {
namespace {

void avx2(benchmark::State& state, int threads) {
  Operands operands;
  const std::vector<Times> times =
      race(state, training_step(operands),
           {library({.threads = threads, .cpu_target = "AVX2"}), openblas_on_avx2(threads)});
  state.counters["all: ms"] = times[0].total() * 1e3;
  state.counters["all: x OpenBLAS"] = times[1].total() / times[0].total();
  for (const auto& [kind, seconds] : times[0].by_kind)
    state.counters[kind + ": x OpenBLAS"] = times[1].by_kind.at(kind) / seconds;
}

const bool avx2_added = add_benchmark("avx2", 5, avx2);

}  // namespace
}  // namespace xdna_gemm::bench
