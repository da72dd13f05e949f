#include "backends/shared/rates.hpp"

#include "backends/shared/portion.hpp"
#include "backends/shared/trial.hpp"

namespace xdna_gemm::shared {

double modelled_npu_seconds(Shape shape, const detail::Settings& settings) {
  return estimate_plan(plan_for(shape, settings)).seconds;
}

Rates::Rates(detail::Engine& npu, detail::Engine& cpu, Shape probe_shape, Pass pass, int runs)
    : settings_(npu.settings) {
  const auto [m, k, n] = probe_shape;
  const Trial probe(probe_shape, pass);
  probe.warm_up(npu);
  const SideCounters on_npu = probe.time_on(npu, &Counters::npu, runs);
  cpu_seconds_per_flop_ = probe.time_on(cpu, &Counters::cpu, runs).computing_seconds / probe_shape.flops();
  host_seconds_per_flop_ = on_npu.computing_seconds / probe_shape.flops();
  seconds_per_input_ = on_npu.staging_seconds / static_cast<double>(m * k + k * n);
  seconds_per_output_ = on_npu.finishing_seconds / static_cast<double>(m * n);
  npu_over_model_ = on_npu.waiting_seconds / modelled_npu_seconds(probe_shape, settings_);
}

Costs Rates::costs_of(Shape shape) const {
  const auto [m, k, n] = shape;
  return {.on_cpu = cpu_seconds_per_flop_ * shape.flops(),
          .staging_a = seconds_per_input_ * static_cast<double>(m * k),
          .other_staging = seconds_per_input_ * static_cast<double>(stages_b_ ? k * n : 0) +
                           seconds_per_output_ * static_cast<double>(m * n) +
                           host_seconds_per_flop_ * shape.flops(),
          .on_npu = [this, shape](Index columns) {
            return npu_over_model_ * modelled_npu_seconds({shape.m, shape.k, columns}, settings_);
          }};
}

}  // namespace xdna_gemm::shared
