#include "backends/shared/rates.hpp"

#include <algorithm>

#include "xdna_gemm/cost.hpp"
#include "xdna_gemm/family.hpp"

namespace xdna_gemm::shared {
namespace {

// Half of GPT-2's largest layer: long enough to hide a dispatch, and some milliseconds' work for a CPU.
constexpr Shape probe_shape{256, 768, 1536};
constexpr int probe_runs = 12;

}  // namespace

SideCounters time_product(detail::Engine& engine, const detail::Product& product,
                          SideCounters Counters::* side, int most_runs,
                          const std::function<void()>& prepare) {
  constexpr double enough_seconds = 0.25;
  SideCounters least;
  double spent = 0;
  for (int run = 0; run < most_runs && (run < 2 || spent < enough_seconds); ++run) {
    if (prepare) prepare();
    const SideCounters before = engine.counters().*side;
    engine.multiply(product);
    const SideCounters taken = detail::since(before, engine.counters().*side);
    for (const auto seconds : {&SideCounters::staging_seconds, &SideCounters::waiting_seconds,
                               &SideCounters::finishing_seconds, &SideCounters::computing_seconds}) {
      least.*seconds = run == 0 ? taken.*seconds : std::min(least.*seconds, taken.*seconds);
      spent += taken.*seconds;
    }
  }
  return least;
}

double modelled_npu_seconds(Shape shape, const detail::Settings& settings) {
  if (!settings.manifest) return estimate_plan(make_plan(shape, settings.design)).seconds;
  const Manifest& manifest = *settings.manifest;
  const Family& family = manifest.families[FamilyChooser(manifest, settings.family_selection).choose(shape)];
  return estimate_plan(make_plan(shape, family, manifest.toolchain)).seconds;
}

Rates::Rates(detail::Engine& npu, detail::Engine& cpu) : settings_(npu.settings) {
  const auto [m, k, n] = probe_shape;
  const Matrix<float> a(m, k);
  const Matrix<float> weights(n, k);
  Matrix<float> c(m, n);
  const detail::Product probe{a, weights.transposed(), nullptr, {c}};
  const SideCounters on_npu = time_product(npu, probe, &Counters::npu, probe_runs);
  cpu_seconds_per_flop_ =
      time_product(cpu, probe, &Counters::cpu, probe_runs).computing_seconds / probe_shape.flops();
  host_seconds_per_flop_ = on_npu.computing_seconds / probe_shape.flops();
  seconds_per_input_ = on_npu.staging_seconds / static_cast<double>(m * k + k * n);
  seconds_per_output_ = on_npu.finishing_seconds / static_cast<double>(m * n);
  npu_over_model_ = on_npu.waiting_seconds / modelled_npu_seconds(probe_shape, settings_);
}

Costs Rates::costs_of(Shape shape) const {
  const auto [m, k, n] = shape;
  return {.on_cpu = cpu_seconds_per_flop_ * shape.flops(),
          .staging_a = seconds_per_input_ * static_cast<double>(m * k),
          .other_staging = seconds_per_input_ * static_cast<double>(k * n) +
                           seconds_per_output_ * static_cast<double>(m * n) +
                           host_seconds_per_flop_ * shape.flops(),
          .on_npu = [this, shape](Index columns) {
            return npu_over_model_ * modelled_npu_seconds({shape.m, shape.k, columns}, settings_);
          }};
}

}  // namespace xdna_gemm::shared
