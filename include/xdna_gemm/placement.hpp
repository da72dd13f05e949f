// The compiler chooses which shim carries each stream and where each core keeps its parameters. Given those
// choices, the instruction stream of any launch follows from its schedule, so one xclbin serves every shape
// with no compiler at run time.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "xdna_gemm/design.hpp"
#include "xdna_gemm/export.h"
#include "xdna_gemm/registers.hpp"

namespace xdna_gemm {

// A stream writes the core's RuntimeParameters (plan.hpp), a word each, and then sets its lock to 1.
struct CorePlacement {
  std::uint32_t parameter_address = 0;  // in bytes, in the core's data memory
  int lock = 0;
  friend bool operator==(const CorePlacement&, const CorePlacement&) = default;
};

// The channel of a memory tile that fills its slots, or the one that drains them.
struct SlotChannel {
  int index = 0;
  std::array<int, SlotTasks::slots> descriptors{};
  std::array<int, SlotTasks::slots> locks{};  // those that it acquires, and the other channel releases
  friend bool operator==(const SlotChannel&, const SlotChannel&) = default;
};

// What an xclbin leaves to SlotTasks (schedule.hpp) in one memory tile. The rest is its FIFOs'.
struct SlotPlacement {
  int column = 0;
  std::uint32_t pool_address = 0;  // in bytes, in the tile's memory
  SlotChannel fill = {};
  SlotChannel drain = {};
  friend bool operator==(const SlotPlacement&, const SlotPlacement&) = default;
};

struct Placement {
  // One channel for each Transfer::stream of the operand.
  std::vector<ShimChannel> a = {};
  std::vector<ShimChannel> b = {};
  std::vector<ShimChannel> c = {};
  // At row * design.columns + column, counting rows from the lowest core. Empty if the cores' loop counts are
  // compiled in; `only_launch` is then the shape that they were compiled for.
  std::vector<CorePlacement> cores = {};
  std::optional<Shape> only_launch = {};
  int token_id = 15;
  int partition_columns = 0;  // the width that the xclbin was built for, which a stream's header repeats
  // Where each of `cores` is, with an offset of 0. Empty if they fill the lowest columns, in that order.
  std::vector<TileAddress> core_tiles = {};
  // One for each stream of B, if the dataflow has slots.
  std::vector<SlotPlacement> slots = {};

  const std::vector<ShimChannel>& channels(Operand operand) const {
    return operand == Operand::a ? a : operand == Operand::b ? b : c;
  }
  std::vector<ShimChannel>& channels(Operand operand) {
    return operand == Operand::a ? a : operand == Operand::b ? b : c;
  }
  const ShimChannel& channel(Operand operand, int stream) const {
    return channels(operand).at(static_cast<std::size_t>(stream));
  }
  bool serves(Shape launch) const { return !only_launch || *only_launch == launch; }
  friend bool operator==(const Placement&, const Placement&) = default;
};

// Whether streams of these two placements speak to the cores and memory tiles alike, as those of one xclbin
// must.
inline bool same_cores(const Placement& one, const Placement& other) {
  return one.cores == other.cores && one.core_tiles == other.core_tiles &&
         one.only_launch == other.only_launch && one.token_id == other.token_id && one.slots == other.slots;
}

// Stream i on shim i, with parameters. It suits the simulator; a real xclbin needs learn_placement().
XDNA_GEMM_API Placement default_placement(const Design& design);

// Throws unless each of the design's streams has a channel to itself, and every figure is on the device.
XDNA_GEMM_API void check_placement(const Placement& placement, const Design& design);

// A version 0.1 stream. Each transfer takes its shim's lowest free descriptor, as the compiler's do. Throws
// if the launch breaks a limit, if the placement does not serve it, or if descriptors or queues would run
// out.
XDNA_GEMM_API std::vector<std::uint32_t> encode_stream(Shape launch, const Design& design,
                                                       const Placement& placement);

// Reads the placement off a stream that the compiler made for `launch`, in any schedule. Throws
// ErrorCode::bad_file unless, under that placement, the simulator finds that it computes the product.
XDNA_GEMM_API Placement learn_placement(std::span<const std::uint32_t> words, Shape launch,
                                        const Design& design);

}  // namespace xdna_gemm
