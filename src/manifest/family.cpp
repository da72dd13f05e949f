// How a family runs a product, and which family does.
#include "xdna_gemm/family.hpp"

#include <algorithm>
#include <cstdlib>
#include <ranges>
#include <tuple>

#include "src/plan/geometry.hpp"
#include "support/fail.hpp"
#include "xdna_gemm/cost.hpp"

namespace xdna_gemm {
namespace {

// Null also if a launch is past a limit, as in a manifest from a release with laxer ones.
const Problem* find_runnable(const Family& family, Shape shape) {
  const auto found = std::ranges::find(family.problems, shape, &Problem::shape);
  if (found == family.problems.end()) return nullptr;
  return launch_violation(found->launches.at(0).problem, family.design) ? nullptr : &*found;
}

// A cut of K changes the rounding, so it is avoided at any price.
Plan cover_with_listed_launch(Shape problem, const Family& family) {
  std::vector<Shape> shapes = launch_shapes(family);
  std::erase_if(shapes, [&](Shape launch) { return launch_violation(launch, family.design).has_value(); });
  if (shapes.empty()) {
    fail(ErrorCode::unsupported,
         "family '{}' has no launch within this release's limits: write a new manifest", family.name);
  }
  const Shape part = std::ranges::min(shapes, {}, [&](Shape launch) {
    const Shape grid = count_parts(problem, launch);
    return std::tuple(grid.k > 1, grid.flops() * estimate_launch(launch, family.design).seconds);
  });
  return cut_into_grid(problem, scaled(count_parts(problem, part), part), part, family.design);
}

std::string list_names(const std::vector<Family>& families) {
  std::string names;
  for (const Family& family : families) names.append(names.empty() ? "" : ", ").append(family.name);
  return names;
}

void enable_only(std::string_view selection, std::vector<Family>& families) {
  for (Family& family : families) family.enabled = false;
  for (const auto word : std::views::split(selection, ',')) {
    const std::string_view name(word.begin(), word.end());
    const auto named = std::ranges::find(families, name, &Family::name);
    if (named == families.end()) {
      fail(ErrorCode::invalid_argument,
           "the manifest has no family '{:.80}': set --family or XDNA_GEMM_FAMILY to auto, or to some of {}",
           name, list_names(families));
    }
    named->enabled = true;
  }
}

}  // namespace

Plan make_plan(Shape problem, const Family& family, Toolchain toolchain) {
  check_shape(problem);
  if (const Problem* listed = find_runnable(family, problem)) {
    return cut_into_grid(problem, listed->padded, listed->launches.front().problem, family.design);
  }
  if (!compiles_each_shape(toolchain) || is_empty(problem)) return make_plan(problem, family.design);
  return cover_with_listed_launch(problem, family);
}

double estimated_dispatches(const Plan& plan) {
  return estimate_plan(plan).seconds / plan.design.device.costs.dispatch_seconds;
}

std::string family_selection(std::string_view argument) {
  if (!argument.empty()) return std::string(argument);
  const char* variable = std::getenv("XDNA_GEMM_FAMILY");  // NOLINT(concurrency-mt-unsafe)
  return variable != nullptr && *variable != '\0' ? variable : "auto";
}

FamilyChooser::FamilyChooser(const Manifest& manifest, std::string_view selection)
    : toolchain_(manifest.toolchain), families_(manifest.families), savings_(families_.size()) {
  if (selection != "auto") enable_only(selection, families_);
  if (std::ranges::none_of(families_, &Family::enabled)) {
    fail(ErrorCode::invalid_argument,
         "every family is switched off: enable one in the manifest, or give --family some of {}",
         list_names(families_));
  }
}

std::size_t FamilyChooser::first_enabled() const {
  return static_cast<std::size_t>(std::ranges::find_if(families_, &Family::enabled) - families_.begin());
}

std::size_t FamilyChooser::home_of(Index rows) const {
  const auto home = std::ranges::min_element(families_, {}, [&](const Family& family) {
    return std::tuple(!family.enabled,
                      std::max({family.rows.first - rows, rows - family.rows.last, Index{0}}));
  });
  return static_cast<std::size_t>(home - families_.begin());
}

// A product that suits the family in use counts against the others, so products that alternate cancel out.
void FamilyChooser::add_savings(Shape problem, std::size_t current) {
  const auto cost = [&](std::size_t family) {
    return estimated_dispatches(make_plan(problem, families_[family], toolchain_));
  };
  const double staying = cost(current);
  for (std::size_t other = 0; other < families_.size(); ++other) {
    if (other == current || !enabled(other)) continue;
    savings_[other] = std::max(0.0, savings_[other] + staying - cost(other));
  }
}

std::size_t FamilyChooser::choose(Shape problem) {
  check_shape(problem);
  const std::size_t home = home_of(problem.m);
  if (is_empty(problem)) return current_.value_or(home);
  if (compiles_each_shape(toolchain_) || std::ranges::count_if(families_, &Family::enabled) == 1) return home;
  if (current_) {
    add_savings(problem, *current_);
    if (savings_[home] <= context_switch_dispatches) return *current_;
  }
  std::ranges::fill(savings_, 0);
  current_ = home;
  return home;
}

}  // namespace xdna_gemm
