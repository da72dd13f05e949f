#include "xdna_gemm/schedule.hpp"

#include <algorithm>

#include "src/dataflow/dataflow.hpp"
#include "src/plan/geometry.hpp"
#include "support/fail.hpp"
#include "xdna_gemm/limits.hpp"
#include "xdna_gemm/subtile.hpp"

namespace xdna_gemm {

Shape count_blocks(Shape launch, const Design& design) {
  check_geometry(design);
  check_shape(launch);
  const Shape block = design.block();
  const Shape counts{launch.m / block.m, launch.k / block.k, launch.n / block.n};
  if (scaled(counts, block) != launch || std::min({counts.m, counts.k, counts.n}) == 0) {
    fail(ErrorCode::invalid_argument, "a launch of {} is not a positive multiple of {}: take it from a plan",
         to_string(launch), to_string(block));
  }
  return counts;
}

Schedule make_schedule(Shape launch, const Design& design) {
  const Index row_blocks = count_blocks(launch, design).m;
  if (row_blocks > max_launch_row_blocks) {
    fail(ErrorCode::illegal_design, "a launch of {} is too tall: {}; take it from a plan", to_string(launch),
         to_string(Violation{Limit::launch_row_blocks, row_blocks, max_launch_row_blocks}));
  }
  if (load_of(launch, design)[Operand::b].queued_transfers > max_launch_row_blocks)
    fail(ErrorCode::illegal_design, "a launch of {} is too wide: take it from a plan", to_string(launch));
  return rules_of(design).schedule(launch, design);
}

Pattern memory_tile_pattern(Operand operand, const Design& design) {
  check_geometry(design);
  const auto [m, k, n] = design.tile;
  const SubtileLayout sub = subtile_layout(operand, design);
  if (operand == Operand::a) return into_subtiles(m, k, sub.rows, sub.cols);
  if (operand == Operand::c) return out_of_subtiles(m, n, sub.rows, sub.cols);
  return sub.col_major ? into_subtiles(n, k, sub.cols, sub.rows) : into_subtiles(k, n, sub.rows, sub.cols);
}

}  // namespace xdna_gemm
