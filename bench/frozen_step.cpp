// What it costs the host to be sure that frozen weights have not changed: a step's forward and dX products,
// with the weights promised, checked in full, or staged each time. The launches themselves take no time here.

#include "backends/staged/idle_driver.hpp"
#include "backends/staged/staged_engine.hpp"
#include "bench/race.hpp"

namespace xdna_gemm::bench {
namespace {

Contender idle_npu(int threads, std::optional<Changes> changes) {
  const Context npu = detail::Engine::as_context(
      staged::make_engine(detail::resolve({.threads = threads}), staged::make_idle_driver()));
  return [=](const Call& call) -> Task {
    const bool is_forward = call.b.col_stride != 1;  // dX reads the same weights
    return [=, kept = changes && is_forward ? npu.keep(call.b, *changes) : KeptMatrix()] {
      npu.gemm(call.a, call.b, call.c, {.bias = call.bias});
    };
  };
}

void frozen_step(benchmark::State& state, int threads) {
  Operands operands;
  std::vector<Call> calls = training_step(operands);
  std::erase_if(calls, [](const Call& call) { return call.accumulates; });
  const std::vector<Times> times = race(state, calls,
                                        {idle_npu(threads, Changes::announced),
                                         idle_npu(threads, Changes::unannounced), idle_npu(threads, {})});
  const std::array<std::string, 3> names{"promised", "checked", "staged"};
  for (std::size_t i = 0; i < names.size(); ++i) {
    state.counters[names[i] + ": ms"] = 1e3 * times[i].total();
    state.counters[names[i] + ": time over staged"] = times[i].total() / times.back().total();
  }
}

const bool frozen_step_added = add_benchmark("frozen_step", 9, frozen_step);

}  // namespace
}  // namespace xdna_gemm::bench
