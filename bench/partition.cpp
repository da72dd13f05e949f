// How the cpu backend would share a GPT-2 step's calls among more cores than this machine may have.
// These figures are counted, not timed.

#include "backends/cpu/partition.hpp"

#include <fmt/format.h>

#include "bench/race.hpp"
#include "xdna_gemm/workload.hpp"

namespace xdna_gemm::bench {
namespace {

void partition(benchmark::State& state) {
  constexpr cpu::Geometry zen4{.tile_rows = 8, .tile_cols = 48, .lanes = 16, .depth_per_word = 2};
  while (state.KeepRunning()) {
    for (const WorkloadGemm& gemm : training_workload()) {
      for (const int threads : {8, 12, 16}) {
        const cpu::Load load =
            cpu::count_load(gemm.shape, cpu::choose_blocking(gemm.shape, zen4, threads, false));
        const std::string row = to_string(gemm.shape);
        state.counters[fmt::format("{}: % busy on {}", row, threads)] = 100 * load.busy_share;
        state.counters[fmt::format("{}: times packed on {}", row, threads)] = load.times_packed;
      }
    }
  }
}

BENCHMARK(partition)->Iterations(1);

}  // namespace
}  // namespace xdna_gemm::bench
