#include "backends/shared/portion.hpp"

#include <limits>

#include "xdna_gemm/family.hpp"

namespace xdna_gemm::shared {
namespace {

// A Ryzen laptop's cores, roughly. A measured rate would make the bits depend on timing.
constexpr double nominal_cpu_flops_per_second = 1e12;

// Cutting K costs another pass over C, which takes as long as about this many terms.
constexpr Index terms_per_pass = 100;

double cpu_seconds_beside(Shape whole, Shape on_npu) {
  const Shape second_pass{on_npu.m, on_npu.k < whole.k ? terms_per_pass : 0, on_npu.n};
  return (whole.flops() - on_npu.flops() + second_pass.flops()) / nominal_cpu_flops_per_second;
}

Index round_down(Index value, Index multiple) { return value / multiple * multiple; }

// For one block of rows.
Shape choose_columns(Shape whole, double limit, const Design& design) {
  const Shape block = design.block();
  whole.m = block.m;
  Shape best;
  double least = std::numeric_limits<double>::infinity();
  for (const Index k : {whole.k, round_down(whole.k, block.k)}) {
    for (const Index n : {whole.n, round_down(whole.n, block.n)}) {
      const Shape tried{block.m, k, n};
      const Shape padded{block.m, round_up(k, block.k), round_up(n, block.n)};
      if (k == 0 || n == 0 || tried.flops() < (1 - limit) * padded.flops()) continue;
      const double seconds = estimate_launch(tried, design).seconds + cpu_seconds_beside(whole, tried);
      if (seconds >= least) continue;
      least = seconds;
      best = tried;
    }
  }
  return best;
}

}  // namespace

Plan plan_for(Shape shape, const detail::Settings& settings) {
  if (!settings.manifest) return make_plan(shape, settings.design);
  const Manifest& manifest = *settings.manifest;
  const Family& family = manifest.families[FamilyChooser(manifest, settings.family_selection).choose(shape)];
  return make_plan(shape, family, manifest.toolchain);
}

NpuPortion portion_of(Shape whole, Shape on_npu, const detail::Settings& settings) {
  if (on_npu.flops() == 0) return {.cpu_seconds = cpu_seconds_beside(whole, {})};
  const Plan plan = plan_for(on_npu, settings);
  return {on_npu, plan.padded, estimate_plan(plan), cpu_seconds_beside(whole, on_npu)};
}

Shape choose_corner(Shape whole, PaddingLimits limits, const detail::Settings& settings) {
  const Shape columns = choose_columns(whole, limits.columns, settings.design);
  if (columns.flops() == 0) return {};
  const auto with_rows = [&](Index rows) {
    return portion_of(whole, {rows, columns.k, columns.n}, settings);
  };
  const auto is_allowed = [&](const NpuPortion& portion) {
    return static_cast<double>(portion.shape.m) >= (1 - limits.rows) * static_cast<double>(portion.padded.m);
  };
  // A bundle that must cover a shape with its listed launches may pad even whole blocks.
  const Index block_rows = settings.design.block().m;
  NpuPortion trimmed = with_rows(round_down(whole.m, block_rows));
  while (!is_allowed(trimmed)) trimmed = with_rows(trimmed.shape.m - block_rows);

  const NpuPortion padded = with_rows(whole.m);
  const bool pads =
      is_allowed(padded) && (trimmed.shape.m == 0 || padded.on_npu.seconds + padded.cpu_seconds <
                                                         trimmed.on_npu.seconds + trimmed.cpu_seconds);
  return pads ? padded.shape : trimmed.shape;
}

}  // namespace xdna_gemm::shared
