// The fused dataflow's plans and layouts, against limits and formulas that are stated here again.
#include <doctest/doctest.h>

#include <algorithm>
#include <map>

#include "tests/support/matrices.hpp"
#include "xdna_gemm/layout.hpp"
#include "xdna_gemm/plan.hpp"

namespace xdna_gemm::test {
namespace {

Design fused_on(int columns) {
  Design design = fast_design(npu2, Format::bfp16);
  design.columns = columns;
  return design;
}

Index any_size(Random& random, int most_bits) {
  return uniform(random, 1, Index{1} << uniform(random, 0, most_bits));
}

void check_queues_and_slots(Shape launch, const Design& design) {
  const Index row_blocks = launch.m / 256;
  const Index col_blocks = launch.n / 64 / design.columns;
  const Index panel_words = launch.k * 64 * 9 / 8 / 4;
  std::map<std::pair<Operand, int>, std::pair<Index, Index>> tasks_and_units;
  for (const ScheduleEvent& event : make_schedule(launch, design)) {
    if (const auto* transfer = std::get_if<Transfer>(&event)) {
      const auto [repeats, tiles, runs, run] = transfer->pattern.sizes;
      auto& [tasks, units] = tasks_and_units[{transfer->operand, transfer->stream}];
      CHECK(++tasks <= 4);
      CHECK(repeats <= 64);
      units += repeats * tiles * runs * run;
    } else if (const auto* slots = std::get_if<SlotTasks>(&event)) {
      CHECK(slots->ring_words * 4 <= 524288 - 2 * 16384 - 2 * 65536);
      CHECK(slots->uses <= 63);
      CHECK(slots->drains <= 4 * 256);
      CHECK(slots->fills * slots->uses == slots->drains);
      CHECK(slots->drains * slots->ring_words == row_blocks * col_blocks * panel_words);
      CHECK(slots->fills * slots->ring_words * 4 == tasks_and_units[{Operand::b, slots->stream}].second);
      CHECK((slots->uses == row_blocks || launch.k > 4992 || row_blocks > 63));
    }
  }
  CHECK(tasks_and_units[{Operand::a, 3}].second == launch.m / 4 * launch.k * col_blocks);
  CHECK(tasks_and_units[{Operand::c, design.columns - 1}].second == launch.m * 64 * col_blocks);
}

TEST_CASE("a fused plan covers any problem with launches that the queues and the slots can hold") {
  Random random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const Design design = fused_on(trial % 2 == 0 ? 4 : 8);
    const Shape problem{any_size(random, 16), any_size(random, 20), any_size(random, 18)};
    INFO(to_string(problem), " on ", design.columns);
    const Plan plan = make_plan(problem, design);
    double flops = 0;
    for (const auto& [first, count] : launch_kinds(plan)) {
      flops += static_cast<double>(count) * first.problem.flops();
      check_queues_and_slots(first.problem, design);
      const Shape blocks = count_blocks(first.problem, design);
      const Shape smaller{uniform(random, 1, blocks.m) * 256, uniform(random, 1, blocks.k) * 128,
                          uniform(random, 1, blocks.n) * design.block().n};
      CHECK(!launch_violation(smaller, design));
    }
    CHECK(flops == plan.padded.flops());
    CHECK((plan.grid.k == 1 || launch_violation({256, plan.padded.k, design.block().n}, design)));
  }
}

TEST_CASE("no row of a fused C lies a multiple of 4 KiB from the next") {
  for (Index n = 256; n <= 16384; n += 256)
    CHECK(operand_layout(Operand::c, {256, 128, n}, fused_on(4)).pitch * 4 % 4096 != 0);
}

TEST_CASE("a block's bytes are the least range that holds its elements") {
  Random random(2);
  const Shape launch{768, 384, 512};
  const auto place = [&](Operand operand, Index row, Index col) -> ByteRange {
    if (operand == Operand::c) return {(row * (launch.n + 64) + col) * 4, 4};
    if (operand == Operand::b)
      return {
          9 * (row / 64 * 8 * launch.k + col / 128 * 1024 + row % 64 / 8 * 128 + col % 128 / 8 * 8 + row % 8),
          9};
    const Index tile = (row / 64 % 4 * 3 + row / 256) * 3 + col / 128;
    return {2 * (tile * 64 * 128 + row % 64 * 128 + col % 128), 2};
  };
  for (int trial = 0; trial < 150; ++trial) {
    const auto operand = static_cast<Operand>(trial % 3);
    const OperandLayout layout = operand_layout(operand, launch, fused_on(4));
    const Index row = uniform(random, 0, layout.rows - 1);
    const Index col = uniform(random, 0, layout.cols - 1);
    const Index height = uniform(random, 1, layout.rows - row);
    const Index width = uniform(random, 1, std::min<Index>(140, layout.cols - col));
    Index first = layout.bytes();
    Index end = 0;
    for (Index i = 0; i < height * width; ++i) {
      const auto [offset, size] = place(operand, row + i / width, col + i % width);
      first = std::min(first, offset);
      end = std::max(end, offset + size);
    }
    CHECK(layout.bytes_of(row, col, height, width) == ByteRange{first, end - first});
    CHECK(end <= layout.bytes());
  }
}

}  // namespace
}  // namespace xdna_gemm::test
