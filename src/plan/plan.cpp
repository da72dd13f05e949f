// The search counts in units, each a whole number of blocks (Design::block). It relies on one fact:
// a legal launch stays legal when it shrinks along any axis.
#include "xdna_gemm/plan.hpp"

#include <algorithm>
#include <cstddef>
#include <tuple>

#include "src/dataflow/dataflow.hpp"
#include "src/plan/geometry.hpp"
#include "support/fail.hpp"

namespace xdna_gemm {
namespace {

struct Units {
  Design design;
  Shape size;  // of one unit, in elements

  bool fit(Shape part) const { return !extent_violation(scaled(part, size), design); }
};

// Stretches a legal `part` along one axis until it cuts `whole` into the fewest pieces. It stops as soon as
// it does, which makes the pieces equal whenever their number divides the whole.
Shape stretch(Shape part, Index Shape::* axis, Shape whole, const Units& units) {
  Index legal = part.*axis;
  Index too_long = whole.*axis + 1;
  while (too_long - legal > 1) {
    part.*axis = legal + (too_long - legal) / 2;
    (units.fit(part) ? legal : too_long) = part.*axis;
  }
  part.*axis = ceil_div(whole.*axis, ceil_div(whole.*axis, legal));
  return part;
}

// Fewer launches first; then fewer shapes, since each costs a compiler run.
auto cost(Shape whole, Shape part) {
  const Shape grid = count_parts(whole, part);
  const int ragged_axes = (whole.m % part.m == 0 ? 0 : 1) + (whole.n % part.n == 0 ? 0 : 1);
  return std::tuple(grid.m * grid.n, ragged_axes);
}

// Height trades against width, so every legal width is tried. A shim's repeats allow only a few dozen.
Shape choose_part(Shape whole, const Units& units) {
  const Shape deepest = stretch({1, 1, 1}, &Shape::k, whole, units);
  Shape best = deepest;
  for (Shape part = deepest; part.n <= whole.n && units.fit(part); ++part.n) {
    const Shape tallest = stretch(part, &Shape::m, whole, units);
    if (cost(whole, tallest) < cost(whole, best)) best = tallest;
  }
  return best;
}

struct Cut {
  Shape padded;
  Shape part;
};

Cut choose_cut(Shape problem, const Design& design, Index unit_row_blocks) {
  check_shape(problem);
  check_design(design);
  const Units units{design, scaled({unit_row_blocks, 1, 1}, design.block())};
  const Shape whole = count_parts(problem, units.size);
  const Shape part = is_empty(problem) || units.fit(whole) ? whole : choose_part(whole, units);
  return {scaled(whole, units.size), scaled(part, units.size)};
}

Launch make_launch(Shape origin, Shape problem, const Design& design) {
  return {
      .origin = origin,
      .problem = problem,
      .tiles = count_parts(problem, design.tile),
      .runtime_parameters = rules_of(design).parameters(problem, design),
  };
}

}  // namespace

Plan cut_into_grid(Shape problem, Shape padded, Shape part, const Design& design) {
  Plan plan{.problem = problem,
            .padded = padded,
            .design = design,
            .grid = count_parts(padded, part),
            .split_reason = extent_violation(padded, design)};
  const double count =
      static_cast<double>(plan.grid.m) * static_cast<double>(plan.grid.k) * static_cast<double>(plan.grid.n);
  if (count > static_cast<double>(max_launches)) {
    fail(ErrorCode::invalid_argument, "{} needs {:.0f} launches and a plan holds at most {}: split the work",
         to_string(problem), count, max_launches);
  }
  plan.launches.reserve(static_cast<std::size_t>(count));
  for (Index m = 0; m < padded.m; m += part.m) {
    for (Index n = 0; n < padded.n; n += part.n) {
      for (Index k = 0; k < padded.k; k += part.k) {
        const Shape size{std::min(part.m, padded.m - m), std::min(part.k, padded.k - k),
                         std::min(part.n, padded.n - n)};
        plan.launches.push_back(make_launch({m, k, n}, size, design));
      }
    }
  }
  return plan;
}

Index count_launches(Shape problem, const Design& design, Index unit_row_blocks) {
  const auto [padded, part] = choose_cut(problem, design, unit_row_blocks);
  if (is_empty(problem)) return 0;
  const Shape grid = count_parts(padded, part);
  return grid.m * grid.k * grid.n;
}

Plan plan_in_units(Shape problem, const Design& design, Index unit_row_blocks) {
  const auto [padded, part] = choose_cut(problem, design, unit_row_blocks);
  if (is_empty(problem)) return {.problem = problem, .padded = padded, .design = design};
  return cut_into_grid(problem, padded, part, design);
}

Plan make_plan(Shape problem, const Design& design) { return plan_in_units(problem, design, 1); }

double padding_waste(const Plan& plan) {
  return plan.launches.empty() ? 0 : 1 - plan.problem.flops() / plan.padded.flops();
}

std::vector<LaunchKind> launch_kinds(const Plan& plan) {
  std::vector<LaunchKind> kinds;
  for (const Launch& launch : plan.launches) {
    auto kind =
        std::ranges::find(kinds, launch.problem, [](const LaunchKind& seen) { return seen.first.problem; });
    if (kind == kinds.end()) kind = kinds.insert(kind, {.first = launch});
    ++kind->count;
  }
  return kinds;
}

}  // namespace xdna_gemm
