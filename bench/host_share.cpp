// The host's share of a step's NPU GEMMs (convert, pad, transpose, flush, unpack), as the fine-tuner makes
// them, against staging every operand of every product. The launches themselves take no time here.

#include "backends/staged/idle_driver.hpp"
#include "backends/staged/staged_engine.hpp"
#include "bench/kept_step.hpp"
#include "bench/race.hpp"

namespace xdna_gemm::bench {
namespace {

void host_share(benchmark::State& state, int threads) {
  Operands operands;
  const std::vector<Call> calls = training_step(operands);
  const auto idle_npu = [&] {
    return staged::make_engine(detail::resolve({.threads = threads}), staged::make_idle_driver());
  };
  const KeptStep kept(idle_npu(), calls);
  const std::shared_ptr<detail::Engine> plain = idle_npu();
  std::vector<double> seconds;
  std::vector<double> ratios;
  while (state.KeepRunning()) {
    const double peer = seconds_of([&] {
      for (const Call& call : calls) plain->multiply({call.a, call.b, {call.c, {.bias = call.bias}}});
    });
    ratios.push_back(seconds.emplace_back(kept.seconds()) / peer);
  }
  state.counters["all: ms"] = 1e3 * median(seconds);
  state.counters["all: time over staging each product"] = median(ratios);
}

const bool host_share_added = add_benchmark("host_share", 9, host_share);

}  // namespace
}  // namespace xdna_gemm::bench
