// There are tens of thousands of legal designs, and planning is the slow part. Cutting a product into
// launches never makes it quicker, so its time as one launch is a bound, and few designs need a plan.
#include "xdna_gemm/tune.hpp"

#include <algorithm>
#include <optional>

#include "src/manifest/toolchain.hpp"
#include "support/fail.hpp"

namespace xdna_gemm {
namespace {

struct TunedProduct {
  Shape shape;
  Index calls = 0;
  bool may_cut_k = true;
};

// A Design holds a whole Device, which is too much to keep for each.
struct DesignChoice {
  Shape tile;
  int columns = 0;
  BLayout b_layout{};
  int c_buffers = 0;
  Dataflow dataflow = Dataflow::plain;
  double least_seconds = 0;

  Design applied_to(Design design) const {
    design.tile = tile;
    design.columns = columns;
    design.b_layout = b_layout;
    design.c_buffers = c_buffers;
    design.dataflow = dataflow;
    return design;
  }
};

// A tile that does not fit stays too large as it grows along any axis.
std::vector<Shape> tiles_that_fit(Design design, Toolchain toolchain) {
  const Shape step = core_kernel(design).tile_multiple;
  const auto fits = [&](Shape tile) {
    design.tile = tile;
    return !tile_violation(design) && has_room_for_parameters(design, toolchain);
  };
  std::vector<Shape> tiles;
  for (Index m = step.m; fits({m, step.k, step.n}); m += step.m) {
    for (Index k = step.k; fits({m, k, step.n}); k += step.k) {
      for (Index n = step.n; fits({m, k, n}); n += step.n) tiles.push_back({m, k, n});
    }
  }
  return tiles;
}

// In order of preference, which settles ties: fewer columns, two C buffers, column-major B.
std::vector<DesignChoice> legal_choices(const TuneOptions& options) {
  const auto& [start, toolchain, narrow_family] = options.start;
  const KeptChoices& keep = options.keep;
  const auto is_allowed = [&](const DesignChoice& choice) {
    const bool keep_c_buffers = keep.c_buffers || toolchain == Toolchain::whole_array;
    return !(keep.tile && choice.tile != start.tile) && !(keep.columns && choice.columns != start.columns) &&
           !(keep.b_layout && choice.b_layout != start.b_layout) &&
           !(keep_c_buffers && choice.c_buffers != start.c_buffers) &&
           !(keep.dataflow && choice.dataflow != start.dataflow);
  };
  const Design fast = fast_design(start.device, start.format);
  std::vector<DesignChoice> choices;
  for (int columns = 1; columns <= start.device.columns; columns *= 2) {
    for (const int c_buffers : {2, 1}) {
      for (const BLayout b_layout : {BLayout::col, BLayout::row}) {
        DesignChoice choice{start.tile, columns, b_layout, c_buffers};
        if (!is_allowed(choice)) continue;
        for (const Shape tile : tiles_that_fit(choice.applied_to(start), toolchain)) {
          choice.tile = tile;
          if (is_allowed(choice) && !(narrow_family && tile.m <= narrow_tile_rows)) choices.push_back(choice);
        }
      }
    }
    const DesignChoice fused{fast.tile, columns, fast.b_layout, fast.c_buffers, fast.dataflow};
    if (fast.dataflow == Dataflow::fused && columns >= start.device.core_rows && is_allowed(fused))
      choices.push_back(fused);
  }
  return choices;
}

double unsplit_seconds(std::span<const TunedProduct> products, const Design& design) {
  double seconds = 0;
  for (const TunedProduct& product : products) {
    seconds += static_cast<double>(product.calls) * estimate_launch(product.shape, design).seconds;
  }
  return seconds;
}

void add_product(RankedDesign& ranked, const Plan& plan, Index calls) {
  add_estimate(ranked.estimate, estimate_plan(plan), calls);
  ranked.launches += calls * std::ssize(plan.launches);
}

std::optional<RankedDesign> rank_design(std::span<const TunedProduct> products, const Design& design,
                                        Toolchain toolchain) {
  RankedDesign ranked{design};
  for (const auto& [shape, calls, may_cut_k] : products) {
    try {
      const Plan plan = plan_in_units(shape, design, unit_row_blocks(toolchain));
      if (plan.grid.k > 1 && !may_cut_k) return std::nullopt;
      add_product(ranked, plan, calls);
    } catch (const Error&) {
      return std::nullopt;  // more launches than a plan holds
    }
  }
  return ranked;
}

}  // namespace

Tuning tune_designs(std::span<const ProblemRequest> requests, const TuneOptions& options) {
  check_manifest_options(options.start);
  const Design& start = options.start.design;
  const Toolchain toolchain = options.start.toolchain;
  Tuning tuning{.start = {start}};
  std::vector<TunedProduct> products;
  for (const auto& [shape, roles] : requests) {
    Index calls = roles.empty() ? 1 : 0;
    for (const ProblemRole& role : roles) calls += role.calls;
    const Plan plan = plan_in_units(shape, start, unit_row_blocks(toolchain));
    add_product(tuning.start, plan, calls);
    products.push_back({shape, calls, plan.grid.k > 1});
  }
  if (tuning.start.launches <= 0 || options.count == 0) {
    fail(ErrorCode::invalid_argument, "there is nothing to tune: give a shape such as 256x768x2304");
  }

  std::vector<DesignChoice> choices = legal_choices(options);
  tuning.legal_designs = std::ssize(choices);
  for (DesignChoice& choice : choices)
    choice.least_seconds = unsplit_seconds(products, choice.applied_to(start));
  std::ranges::stable_sort(choices, {}, &DesignChoice::least_seconds);

  const auto seconds_of = [](const RankedDesign& ranked) { return ranked.estimate.seconds; };
  std::vector<RankedDesign>& best = tuning.best;
  for (const DesignChoice& choice : choices) {
    if (best.size() == options.count && choice.least_seconds >= seconds_of(best.back())) break;
    const auto ranked = rank_design(products, choice.applied_to(start), toolchain);
    if (!ranked) continue;
    best.insert(std::ranges::upper_bound(best, seconds_of(*ranked), {}, seconds_of), *ranked);
    if (best.size() > options.count) best.pop_back();
  }
  return tuning;
}

}  // namespace xdna_gemm
