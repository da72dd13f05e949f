// How the cpu backend would share a GPT-2 step's calls among more cores than this machine may have.
// These figures are counted, not timed.

#include "backends/cpu/partition.hpp"

#include "bench/race.hpp"
#include "xdna_gemm/workload.hpp"

namespace xdna_gemm::bench {
namespace {

void partition(benchmark::State& state) {
  constexpr cpu::Geometry zen4{.tile_rows = 8, .tile_cols = 48, .lanes = 16, .depth_per_word = 2};
  // The slow cores' speed is a guess from their clocks.
  std::vector strix(12, 0.65);
  std::fill_n(strix.begin(), 4, 1);
  std::vector held_up = strix;
  held_up[0] = 0.5;
  const std::map<std::string, std::vector<double>> teams{{"8 equal", std::vector(8, 1.0)},
                                                         {"16 equal", std::vector(16, 1.0)},
                                                         {"4 fast and 8 slow", strix},
                                                         {"the same, sharing a core", held_up}};
  while (state.KeepRunning()) {
    for (const auto& [name, speeds] : teams) {
      double flops = 0;
      double spent = 0;
      double& least = state.counters[name + ": % busy at worst"] = 100;
      for (const WorkloadGemm& gemm : training_workload()) {
        const cpu::Blocking blocking =
            cpu::choose_blocking(gemm.shape, zen4, static_cast<int>(speeds.size()), false);
        const double busy_share = cpu::count_load(gemm.shape, blocking, speeds).busy_share;
        least = std::min(least, 100 * busy_share);
        flops += static_cast<double>(gemm.calls) * gemm.shape.flops();
        spent += static_cast<double>(gemm.calls) * gemm.shape.flops() / busy_share;
      }
      state.counters[name + ": % busy in a step"] = 100 * flops / spent;
    }
  }
}

BENCHMARK(partition)->Iterations(1);

}  // namespace
}  // namespace xdna_gemm::bench
