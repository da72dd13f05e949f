// The same products through C++ and through C, against the peers. doors.py has the other ways in.

#include "bench/peers.hpp"
#include "xdna_gemm/xdna_gemm.h"

namespace xdna_gemm::bench {
namespace {

void check_status(int status) {
  if (status != XDNA_GEMM_OK) throw std::runtime_error(xdna_gemm_last_error());
}

Contender through_c(int threads) {
  const std::string count = std::to_string(threads);
  const xdna_gemm_option option{"threads", count.c_str()};
  xdna_gemm_context* made = nullptr;
  check_status(xdna_gemm_context_create(&option, 1, &made));
  return [context =
              std::shared_ptr<xdna_gemm_context>(made, xdna_gemm_context_destroy)](const Call& call) -> Task {
    return [=, shape = call.shape()] {
      check_status(xdna_gemm_matmul(context.get(), xdna_gemm_input_f32(call.a.data, shape.m, shape.k),
                                    xdna_gemm_transposed(xdna_gemm_input_f32(call.b.data, shape.n, shape.k)),
                                    xdna_gemm_output_f32(call.c.data, shape.m, shape.n), nullptr));
    };
  };
}

void doors(benchmark::State& state, int threads) {
  Operands operands;
  const std::vector<Call> calls = door_shapes(operands);
  const PeerRace result(state, calls, threads, {through_c(threads)});
  for (const auto& [kind, seconds] : result.times[0].by_kind) {
    state.counters[kind + ": microseconds a call"] =
        1e6 * seconds / static_cast<double>(std::ranges::count(calls, kind, &Call::kind));
    state.counters[kind + ": C, x the faster"] =
        result.compare(state, kind) * seconds / result.times[1].by_kind.at(kind);
  }
}

const bool doors_added = add_benchmark("doors", 9, doors);

}  // namespace
}  // namespace xdna_gemm::bench
