#include "xdna_gemm/schedule.hpp"

#include <algorithm>

#include "src/plan/descriptor_ids.hpp"
#include "src/plan/geometry.hpp"
#include "support/fail.hpp"
#include "xdna_gemm/limits.hpp"
#include "xdna_gemm/subtile.hpp"

namespace xdna_gemm {
namespace {

void issue_group(Schedule& schedule, DescriptorIds& ids, Index first_block, Shape launch,
                 const Design& design) {
  const Index end_block = std::min(first_block + row_blocks_per_group, launch.m / design.block().m);
  for (int stream = 0; stream < design.columns; ++stream) {
    const auto issue = [&](Operand operand, Index row_block) {
      const int descriptor = ids.take(operand, stream, default_shim(operand, stream, design));
      schedule.emplace_back(
          Transfer{operand, stream, descriptor, shim_pattern(operand, stream, row_block, launch, design)});
    };
    issue(Operand::c, first_block);
    for (Index block = first_block; block < end_block; ++block) {
      if (stream < design.a_streams()) issue(Operand::a, block);
      issue(Operand::b, block);
    }
  }
}

void await_oldest_group(Schedule& schedule, DescriptorIds& ids, const Design& design) {
  for (int stream = 0; stream < design.columns; ++stream) {
    schedule.emplace_back(Wait{stream});
    ids.await(stream);
  }
}

}  // namespace

Pattern shim_pattern(Operand operand, int stream, Index row_block, Shape launch, const Design& design) {
  const auto [m, k, n] = design.tile;
  const Shape block = design.block();
  const Index k_tiles = launch.k / k;
  const Index col_blocks = launch.n / block.n;
  if (operand == Operand::a) {
    // The same rows again for each column block.
    const Index rows = design.rows_per_a_stream() * m;
    return {(row_block * block.m + stream * rows) * launch.k,
            {col_blocks, k_tiles, rows, k},
            {0, k, launch.k, 1}};
  }
  if (operand == Operand::c) {
    const Index row_blocks = std::min(row_blocks_per_group, launch.m / block.m - row_block);
    return {row_block * block.m * launch.n + stream * n,
            {row_blocks, col_blocks, block.m, n},
            {block.m * launch.n, block.n, launch.n, 1}};
  }
  if (design.b_layout == BLayout::row) {
    return {stream * n, {col_blocks, k_tiles, k, n}, {block.n, k * launch.n, launch.n, 1}};
  }
  return {stream * n * launch.k, {col_blocks, k_tiles, n, k}, {block.n * launch.k, k, launch.k, 1}};
}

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
  Schedule schedule;
  DescriptorIds ids(design);
  for (Index block = 0; block < row_blocks; block += row_blocks_per_group) {
    issue_group(schedule, ids, block, launch, design);
    if (block > 0) await_oldest_group(schedule, ids, design);
  }
  await_oldest_group(schedule, ids, design);
  return schedule;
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
