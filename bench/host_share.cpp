// The host's share of a step's NPU GEMMs (convert, pad, transpose, flush, unpack, accumulate), against a
// plain copy that moves as many bytes. The launches themselves take no time here.

#include <cstring>

#include "backends/staged/idle_driver.hpp"
#include "backends/staged/staged_engine.hpp"
#include "bench/race.hpp"
#include "src/runtime/team.hpp"

namespace xdna_gemm::bench {
namespace {

Contender staging(int threads) {
  return [engine = staged::make_engine(detail::resolve({.threads = threads}), staged::make_idle_driver())](
             const Call& call) -> Task {
    return [=] {
      engine->multiply(
          {call.a, call.b, nullptr, {call.c, {.beta = call.accumulates ? 1.0F : 0.0F, .bias = call.bias}}});
    };
  };
}

// Copies A and B into a reused buffer, and that buffer into C: each element once, as f32, with nothing done
// to it.
Contender plain_copy(int threads) {
  return [threads, staging = std::make_shared<Buffer>()](const Call& call) -> Task {
    const auto count = [](const auto& view) { return view.rows * view.cols; };
    const Index largest = std::max({count(call.a), count(call.b), count(call.c)});
    std::fill_n(staging->reserve<float>(largest), largest, 0.0F);
    return [=] {
      run_team(threads, [&](Teammate self) {
        const auto copy = [&](const float* from, float* to, Index elements) {
          const Range share = self.share(elements, 16);
          std::memcpy(to + share.begin, from + share.begin, share.size() * sizeof(float));
        };
        copy(call.a.data, staging->data<float>(), count(call.a));
        copy(call.b.data, staging->data<float>(), count(call.b));
        copy(staging->data<float>(), call.c.data, count(call.c));
      });
    };
  };
}

void host_share(benchmark::State& state, int threads) {
  Operands operands;
  const std::vector<Times> times =
      race(state, training_step(operands), {staging(threads), plain_copy(threads)});
  state.counters["all: ms"] = times[0].total() * 1e3;
  state.counters["all: time over a copy's"] = times[0].total() / times[1].total();
  for (const auto& [kind, seconds] : times[0].by_kind) {
    state.counters[kind + ": ms"] = seconds * 1e3;
    state.counters[kind + ": time over a copy's"] = seconds / times[1].by_kind.at(kind);
  }
}

const bool host_share_added = add_benchmark("host_share", 9, host_share);

}  // namespace
}  // namespace xdna_gemm::bench
