// A dataflow is one way for data to move through the array. Each has a folder here, of pure functions, and
// the planner, the limits, the cost model, the encoder and the staging know it only through this table.
#pragma once

#include <array>
#include <cstddef>
#include <optional>

#include "xdna_gemm/layout.hpp"
#include "xdna_gemm/plan.hpp"
#include "xdna_gemm/schedule.hpp"

namespace xdna_gemm {

inline constexpr std::array all_operands{Operand::a, Operand::b, Operand::c};

template <class T>
struct PerOperand {
  std::array<T, all_operands.size()> values{};
  T& operator[](Operand operand) { return values[static_cast<std::size_t>(operand)]; }
  const T& operator[](Operand operand) const { return values[static_cast<std::size_t>(operand)]; }
};

// What one launch asks of the shim channels that carry one operand. They all have the same load.
struct ChannelLoad {
  int channels = 0;
  OperandLayout layout;
  Pattern transfer;  // the largest; the others differ from it only by their offset, or by being shorter
  Index passes = 1;  // how many times the whole operand goes through
  Index queued_transfers =
      1;  // on a channel, of those that grow in number with the launch and are never awaited

  // Without the gaps between rows. Both saturate.
  Index operand_bytes() const;
  Index traffic_bytes() const;

  Index run_bytes() const { return transfer.sizes.back() * layout.unit_bytes(); }
};

struct LaunchLoad : PerOperand<ChannelLoad> {
  std::optional<SlotTasks> slots = {};  // for each stream of B
};

struct CoreRate {
  double macs_per_cycle = 0;
  double pair_overhead_cycles = 0;
};

// `launch` is a positive multiple of design.block(), and may be past every limit.
struct DataflowRules {
  // Throws for a tile, format or other choice that the dataflow does not offer.
  void (*check)(const Design& design);
  // The bytes of one of a core's buffers.
  PerOperand<Index> (*core_buffer_bytes)(const Design& design);
  MemoryUse (*memory_use)(const Design& design);
  CoreRate (*core_rate)(const Design& design);
  RuntimeParameters (*parameters)(Shape launch, const Design& design);
  LaunchLoad (*load)(Shape launch, const Design& design);
  Schedule (*schedule)(Shape launch, const Design& design);
  Index pool_bytes = 0;  // that each memory tile keeps for slots
};

const DataflowRules& rules_of(const Design& design);

inline LaunchLoad load_of(Shape launch, const Design& design) {
  return rules_of(design).load(launch, design);
}

}  // namespace xdna_gemm
