#include "src/dataflow/plain/plain.hpp"

#include <algorithm>

#include "src/plan/descriptor_ids.hpp"
#include "src/plan/geometry.hpp"

namespace xdna_gemm::plain {
namespace {

PerOperand<Index> core_buffer_bytes(const Design& design) {
  const auto [m, k, n] = design.tile;
  return {{m * k * element_bytes(Operand::a), k * n * element_bytes(Operand::b),
           m * n * element_bytes(Operand::c)}};
}

CoreRate core_rate(const Design& design) {
  return {core_kernel(design).macs_per_cycle, design.device.costs.tile_overhead_cycles};
}

MemoryUse memory_in_use(const Design& design) {
  const auto [a, b, c] = core_buffer_bytes(design).values;
  return {
      .core_bytes = double_buffered * (a + b) + design.c_buffers * c + design.device.core.stack_bytes,
      .memory_tile_bytes =
          double_buffered * (design.rows_per_a_stream() * a + b + design.device.core_rows * c),
  };
}

// What one stream moves for one row block or, for C, for the whole group that starts at that row block.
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

LaunchLoad load(Shape launch, const Design& design) {
  const auto [m, k, n] = launch;
  const Shape blocks = count_parts(launch, design.block());
  const auto first = [&](Operand operand) { return shim_pattern(operand, 0, 0, launch, design); };
  const OperandLayout b = design.b_layout == BLayout::col ? OperandLayout{Storage::bf16_rows, n, k, true}
                                                          : OperandLayout{Storage::bf16_rows, k, n};
  return {{{{{design.a_streams(), {Storage::bf16_rows, m, k}, first(Operand::a), blocks.n},
             {design.columns, b, first(Operand::b), blocks.m},
             {design.columns, {Storage::f32_rows, m, n}, first(Operand::c)}}}}};
}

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

Schedule schedule_of(Shape launch, const Design& design) {
  Schedule schedule;
  DescriptorIds ids(design);
  for (Index block = 0; block < launch.m / design.block().m; block += row_blocks_per_group) {
    issue_group(schedule, ids, block, launch, design);
    if (block > 0) await_oldest_group(schedule, ids, design);
  }
  await_oldest_group(schedule, ids, design);
  return schedule;
}

}  // namespace

const DataflowRules rules{[](const Design& /*any*/) {},
                          core_buffer_bytes,
                          memory_in_use,
                          core_rate,
                          loop_counts,
                          load,
                          schedule_of};

}  // namespace xdna_gemm::plain
