#include "src/dataflow/fused/fused.hpp"

#include <bit>

#include "src/base/saturating.hpp"
#include "src/plan/descriptor_ids.hpp"
#include "src/plan/geometry.hpp"
#include "support/fail.hpp"

namespace xdna_gemm::fused {
namespace {

// Runs of 256 bytes move at a quarter of the speed when they lie a multiple of 4 KiB apart.
constexpr Index c_pitch_padding = tile.n;

void check(const Design& design) {
  if (design.format != Format::bfp16) {
    fail(ErrorCode::illegal_design,
         "the fused dataflow multiplies only bfp16: use that format, or the dataflow plain");
  }
  if (design.tile != tile || design.c_buffers != 1 || design.b_layout != BLayout::col ||
      design.columns < design.device.core_rows) {
    fail(ErrorCode::illegal_design,
         "the fused dataflow has the tile {}, one C buffer, column-major B and {} columns or more: take the "
         "design "
         "fast as it is, or start from paper",
         to_string(tile), design.device.core_rows);
  }
}

PerOperand<Index> core_buffer_bytes(const Design& /*design*/) {
  return {{a_tile_bytes / (tile.m / band_rows), b_tile_bytes, c_tile_bytes}};
}

CoreRate core_rate(const Design& design) { return {design.device.costs.fused_macs_per_cycle, 0}; }

MemoryUse memory_in_use(const Design& design) {
  const auto [band, b, c] = core_buffer_bytes(design).values;
  return {.core_bytes = double_buffered * (band + b) + c + stack_bytes,
          .memory_tile_bytes = double_buffered * (a_tile_bytes + design.device.core_rows * c) + pool_bytes};
}

// A panel that is streamed goes round the ring a whole number of times, whatever K is, since a tile of B has
// 9 x 256 words.
SlotTasks slot_tasks(Shape blocks, const Device& device) {
  const Index panel_words = blocks.k * b_tile_bytes / word_bytes;
  const auto turns =
      static_cast<Index>(std::bit_ceil<std::size_t>(ceil_div(blocks.k, pool_bytes / b_tile_bytes)));
  const Index drains = saturating_product(blocks.m * blocks.n, turns);
  const bool resident = turns == 1 && blocks.m <= device.memory_tile.max_lock_value;
  return {.ring_words = panel_words / turns,
          .uses = resident ? blocks.m : 1,
          .fills = resident ? blocks.n : drains,
          .drains = drains};
}

LaunchLoad load(Shape launch, const Design& design) {
  const auto [m, k, n] = launch;
  const Shape blocks = count_parts(launch, design.block());
  const SlotTasks slots = slot_tasks(blocks, design.device);
  const Index panel_bytes = blocks.k * b_tile_bytes;
  const Index pitch = n + c_pitch_padding;
  constexpr Index c_rows = 8;  // the step from one such group to the next fits a descriptor at any width

  const ChannelLoad a{.channels = design.a_streams(),
                      .layout = {Storage::bf16_bands, m, k},
                      .transfer = {.sizes = {blocks.n, 1, 1, m / design.a_streams() * k}},
                      .passes = blocks.n};
  ChannelLoad b{.channels = design.columns,
                .layout = {.storage = Storage::bfp16_panels,
                           .rows = n,
                           .cols = k,
                           .transposed = true,
                           .rounding = design.rounding},
                .transfer = {.sizes = {blocks.n, 1, 1, panel_bytes},
                             .strides = {design.columns * panel_bytes, 0, 0, 1}}};
  if (slots.fills != blocks.n) {
    b.transfer = {.sizes = {blocks.m, 1, 1, panel_bytes}};
    b.passes = blocks.m;
    b.queued_transfers = blocks.n;
  }
  const ChannelLoad c{.channels = design.columns,
                      .layout = {.storage = Storage::f32_rows, .rows = m, .cols = n, .pitch = pitch},
                      .transfer = {.sizes = {blocks.n, m / c_rows, c_rows, tile.n},
                                   .strides = {design.block().n, c_rows * pitch, pitch, 1}}};
  return {{{a, b, c}}, slots};
}

// The inputs go first, so that setting up the slots and the cores hides behind their first bytes.
Schedule schedule_of(Shape launch, const Design& design) {
  const LaunchLoad loads = load(launch, design);
  Schedule schedule;
  DescriptorIds ids(design);
  // Part i of an operand starts i steps in, and is for stream i modulo the streams.
  const auto issue = [&](Operand operand, Index step) {
    const ChannelLoad& own = loads[operand];
    for (Index part = 0; part < own.queued_transfers * own.channels; ++part) {
      const auto stream = static_cast<int>(part % own.channels);
      Pattern pattern = own.transfer;
      pattern.offset = part * step;
      schedule.emplace_back(Transfer{
          operand, stream, ids.take(operand, stream, default_shim(operand, stream, design)), pattern});
    }
  };
  issue(Operand::a, loads[Operand::a].transfer.sizes.back());
  issue(Operand::b, loads[Operand::b].transfer.sizes.back());
  for (SlotTasks slots = loads.slots.value(); slots.stream < design.columns; ++slots.stream)
    schedule.emplace_back(slots);
  issue(Operand::c, tile.n);
  for (int stream = 0; stream < design.columns; ++stream) schedule.emplace_back(Wait{stream});
  return schedule;
}

}  // namespace

const DataflowRules rules{check, core_buffer_bytes, memory_in_use, core_rate, loop_counts,
                          load,  schedule_of,       pool_bytes};

}  // namespace xdna_gemm::fused
