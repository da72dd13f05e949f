#include "xdna_gemm/forecast.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "backends/cpu/cpu_engine.hpp"
#include "backends/shared/rates.hpp"
#include "backends/staged/idle_driver.hpp"
#include "backends/staged/staged_engine.hpp"
#include "src/runtime/fork_guard.hpp"
#include "support/fail.hpp"

namespace xdna_gemm {
namespace {

// A larger product is timed on a part of it, so that any model takes seconds.
Shape sample_of(Shape shape) {
  constexpr double most_flops = 3e9;
  constexpr Index most_elements = 8 << 20;
  const auto [m, k, n] = std::tie(shape.m, shape.k, shape.n);
  while (shape.flops() > most_flops || m * k + k * n + m * n > most_elements) {
    Index& longest =
        *std::max({&m, &k, &n}, [](const Index* one, const Index* other) { return *one < *other; });
    longest = ceil_div(longest, 2);
  }
  return shape;
}

bool reads_frozen_weights(const WorkloadGemm& gemm) {
  return !gemm.roles.empty() && std::ranges::count(gemm.roles, Pass::dw, &Role::pass) == 0;
}

class Forecaster {
 public:
  Forecaster(const detail::Settings& settings, double npu_speed, bool frozen)
      : npu_speed_(npu_speed),
        frozen_(frozen),
        cpu_(cpu::make_engine(settings)),
        npu_(staged::make_engine(settings, staged::make_idle_driver())) {}

  void add(Shape shape, Pass pass, Index calls, Forecast& total) {
    constexpr int runs = 7;
    shared::Rates rates(*npu_, *cpu_, sample_of(shape), pass, runs);
    rates.assume_npu_speed(npu_speed_);
    if (frozen_) rates.assume_b_is_kept();
    const shared::Costs costs = rates.costs_of(shape);
    const auto caller = pass == Pass::dw ? shared::Caller::submits : shared::Caller::waits;
    const Index best = shared::best_columns(shape.n, npu_->settings.design.block().n, costs, caller);
    const auto count = static_cast<double>(calls);
    total.cpu_seconds += count * costs.on_cpu;
    total.npu_seconds += count * shared::seconds_with(shape.n, shape.n, costs, caller);
    total.shared_seconds += count * shared::seconds_with(best, shape.n, costs, caller);
    total.staging_seconds += count * (costs.staging_a + costs.other_staging);
  }

 private:
  double npu_speed_;
  bool frozen_;
  std::shared_ptr<detail::Engine> cpu_;
  std::shared_ptr<detail::Engine> npu_;
};

}  // namespace

Forecast forecast(std::span<const WorkloadGemm> workload, const ContextOptions& options, double npu_speed) {
  if (!(npu_speed > 0))
    fail(ErrorCode::invalid_argument, "the NPU's speed is {}, but must be above 0", npu_speed);
  check_design(options.design);
  const ForkGuard whole;
  Forecaster forecaster(
      detail::resolve(
          {.design = options.design, .threads = options.threads, .cpu_target = options.cpu_target}),
      npu_speed, std::ranges::all_of(workload, reads_frozen_weights));
  Forecast total;
  for (const WorkloadGemm& gemm : workload) {
    check_shape(gemm.shape);
    if (gemm.shape.flops() == 0) continue;
    std::map<Pass, Index> calls;
    for (const Role& role : gemm.roles) calls[role.pass] += role.calls;
    if (calls.empty()) calls[Pass::forward] = gemm.calls;
    for (const auto& [pass, count] : calls) forecaster.add(gemm.shape, pass, count, total);
  }
  return total;
}

}  // namespace xdna_gemm
