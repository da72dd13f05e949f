// The arithmetic that the schedule, the limit checks and the planner share.
#pragma once

#include <optional>

#include "xdna_gemm/design.hpp"
#include "xdna_gemm/limits.hpp"
#include "xdna_gemm/plan.hpp"
#include "xdna_gemm/schedule.hpp"

namespace xdna_gemm {

// One buffer is filled while the other is used.
inline constexpr Index double_buffered = 2;

// Throws unless the tile, the columns and the C buffers make sense. It does not ask whether they fit.
void check_geometry(const Design& design);

// The product, axis by axis.
constexpr Shape scaled(Shape counts, Shape unit) {
  return {counts.m * unit.m, counts.k * unit.k, counts.n * unit.n};
}

constexpr Shape count_parts(Shape whole, Shape part) {
  return {ceil_div(whole.m, part.m), ceil_div(whole.k, part.k), ceil_div(whole.n, part.n)};
}

// For cores that make one tile of C for each block of a launch, each over all of its K.
constexpr RuntimeParameters loop_counts(Shape launch, const Design& design) {
  const Shape blocks = count_parts(launch, design.block());
  return {.k_tiles = blocks.k, .c_tiles_per_core = blocks.m * blocks.n};
}

constexpr bool is_empty(Shape shape) { return shape.m == 0 || shape.k == 0 || shape.n == 0; }

// Reads a row-major rows x cols tile one r x c sub-tile at a time.
constexpr Pattern into_subtiles(Index rows, Index cols, Index r, Index c) {
  return {.sizes = {rows / r, cols / c, r, c}, .strides = {r * cols, c, cols, 1}};
}

// Reads a tile that is stored as r x c sub-tiles one row at a time.
constexpr Pattern out_of_subtiles(Index rows, Index cols, Index r, Index c) {
  return {.sizes = {rows / r, r, cols / c, c}, .strides = {r * cols, c, r * c, 1}};
}

using SubtileWalk = decltype(&into_subtiles);

// make_plan, with every launch a multiple of `unit_row_blocks` blocks high.
Plan plan_in_units(Shape problem, const Design& design, Index unit_row_blocks);

// In that plan, without making it.
Index count_launches(Shape problem, const Design& design, Index unit_row_blocks);

// The plan that cuts `padded` into launches of `part`, with smaller ones at its far edges.
Plan cut_into_grid(Shape problem, Shape padded, Shape part, const Design& design);

// launch_violation for a design that is known to be legal. `launch` may be any padded problem, even one that
// its padding has taken past check_shape's limits.
std::optional<Violation> extent_violation(Shape launch, const Design& design);

}  // namespace xdna_gemm
