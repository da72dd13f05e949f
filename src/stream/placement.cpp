#include "xdna_gemm/placement.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "src/plan/descriptor_ids.hpp"
#include "src/plan/geometry.hpp"
#include "src/stream/cores.hpp"
#include "support/fail.hpp"

namespace xdna_gemm {
namespace {

void check_channels(const Placement& placement, const Design& design) {
  const Device& device = design.device;
  const int shims = std::min(placement.partition_columns, device.columns);
  std::set<ShimChannel> taken;
  for (const Operand operand : {Operand::a, Operand::b, Operand::c}) {
    const int streams = operand == Operand::a ? design.a_streams() : design.columns;
    if (std::ssize(placement.channels(operand)) != streams) {
      fail(ErrorCode::illegal_design, "the placement has {} streams of {}, and the design has {}",
           placement.channels(operand).size(), to_string(operand), streams);
    }
    const int channels = operand == Operand::c ? device.shim.write_channels : device.shim.read_channels;
    for (int stream = 0; stream < streams; ++stream) {
      const ShimChannel& channel = placement.channel(operand, stream);
      const auto refuse = [&](std::string_view reason) {
        fail(ErrorCode::illegal_design, "stream {}{} cannot be on {}: {}", to_string(operand), stream,
             to_string(channel), reason);
      };
      if (channel.direction != direction_of(operand)) refuse("it runs the other way");
      if (channel.column < 0 || channel.column >= shims) refuse(fmt::format("there are {} shims", shims));
      if (channel.index < 0 || channel.index >= channels)
        refuse(fmt::format("a shim has {} such channels", channels));
      if (!taken.insert(channel).second) refuse("another stream is there");
    }
  }
}

void check_core_tiles(const Placement& placement, const Design& design) {
  if (placement.core_tiles.empty()) return;
  const Device& device = design.device;
  std::set<std::pair<int, int>> tiles;
  for (const auto& [column, row, offset] : placement.core_tiles) {
    if (column < 0 || column >= std::min(placement.partition_columns, device.columns) ||
        row <= device.memory_tile_rows || row >= device.rows() || offset != 0) {
      fail(ErrorCode::illegal_design, "tile ({}, {}) + {} is no core of the partition", column, row, offset);
    }
    tiles.emplace(column, row);
  }
  if (tiles.size() != core_count(design) || tiles.size() != placement.core_tiles.size()) {
    fail(ErrorCode::illegal_design, "the placement must name {} different tiles for its cores, or none",
         core_count(design));
  }
}

void check_cores(const Placement& placement, const Design& design) {
  if (placement.cores.empty()) {
    if (placement.only_launch) return;
    fail(ErrorCode::illegal_design,
         "a placement with no core parameters must name the one launch that it serves");
  }
  if (placement.cores.size() != core_count(design)) {
    fail(ErrorCode::illegal_design, "the placement has {} cores, and the design has {}",
         placement.cores.size(), core_count(design));
  }
  const Index last_address = design.device.core.memory_bytes - Index{parameter_words} * word_bytes;
  for (const auto& [address, lock] : placement.cores) {
    if (address % word_bytes != 0 || address > last_address) {
      fail(ErrorCode::illegal_design,
           "a core cannot keep its parameters at {}: use a multiple of {} up to {}", address, word_bytes,
           last_address);
    }
    if (lock < 0 || lock >= core_locks) {
      fail(ErrorCode::illegal_design, "a core has no lock {}: use 0 to {}", lock, core_locks - 1);
    }
  }
}

void check_slot_channels(const SlotPlacement& place) {
  std::set<int> descriptor_ids;
  std::set<int> lock_ids;
  for (const bool fills : {true, false}) {
    const SlotChannel& own = fills ? place.fill : place.drain;
    const MemoryChannel channel{place.column, fills, own.index};
    if (own.index < 0 || own.index >= memory_tile_channels)
      fail(ErrorCode::illegal_design, "there is no {}: use 0 to {}", to_string(channel),
           memory_tile_channels - 1);
    for (const int id : own.descriptors) {
      if (channel.reaches(id) && descriptor_ids.insert(id).second) continue;
      fail(ErrorCode::illegal_design, "{} cannot reach descriptor {}, or another slot has it",
           to_string(channel), id);
    }
    for (const int lock : own.locks) {
      if (lock >= 0 && lock < memory_tile_locks && lock_ids.insert(lock).second) continue;
      fail(ErrorCode::illegal_design, "memory tile {} has no lock {}, or another slot has it", place.column,
           lock);
    }
  }
}

void check_slots(const Placement& placement, const Design& design) {
  const Index pool_bytes = rules_of(design).pool_bytes;
  if (const int wanted = pool_bytes > 0 ? design.columns : 0; std::ssize(placement.slots) != wanted) {
    fail(ErrorCode::illegal_design, "the placement has slots in {} memory tiles, and the {} dataflow in {}",
         placement.slots.size(), to_string(design.dataflow), wanted);
  }
  std::set<int> columns;
  for (const SlotPlacement& place : placement.slots) {
    if (place.column < 0 || place.column >= std::min(placement.partition_columns, design.device.columns) ||
        !columns.insert(place.column).second) {
      fail(ErrorCode::illegal_design,
           "the partition has no memory tile {}, or another stream's slots are there", place.column);
    }
    const Index last_address = design.device.memory_tile_bytes - pool_bytes;
    if (place.pool_address % word_bytes != 0 || place.pool_address > last_address) {
      fail(ErrorCode::illegal_design,
           "a memory tile cannot keep its pool at {}: use a multiple of {} up to {}", place.pool_address,
           word_bytes, last_address);
    }
    check_slot_channels(place);
  }
}

SlotChannel consecutive(int index, int first_descriptor, int first_lock) {
  SlotChannel channel{index};
  std::iota(channel.descriptors.begin(), channel.descriptors.end(), first_descriptor);
  std::iota(channel.locks.begin(), channel.locks.end(), first_lock);
  return channel;
}

}  // namespace

Placement default_placement(const Design& design) {
  check_geometry(design);
  const CorePlacement above_stack{static_cast<std::uint32_t>(design.device.core.stack_bytes)};
  Placement placement{.cores = std::vector(core_count(design), above_stack),
                      .partition_columns = design.device.columns};
  for (int stream = 0; stream < design.columns; ++stream) {
    if (stream < design.a_streams())
      placement.a.push_back({default_shim(Operand::a, stream, design), Direction::from_host, 0});
    placement.b.push_back({stream, Direction::from_host, 1});
    placement.c.push_back({stream, Direction::to_host, 0});
    // A compiler gives its FIFOs the lowest channels, descriptors and locks.
    if (rules_of(design).pool_bytes > 0)
      placement.slots.push_back(
          {.column = stream, .fill = consecutive(5, 40, 48), .drain = consecutive(4, 16, 56)});
  }
  return placement;
}

void check_placement(const Placement& placement, const Design& design) {
  check_geometry(design);
  if (placement.partition_columns < design.columns) {
    fail(ErrorCode::illegal_design, "a partition of {} columns cannot hold a design of {}",
         placement.partition_columns, design.columns);
  }
  if (placement.token_id < 0 || placement.token_id > max_token_id) {
    fail(ErrorCode::illegal_design, "there is no token id {}: use 0 to {}", placement.token_id, max_token_id);
  }
  check_channels(placement, design);
  check_core_tiles(placement, design);
  check_cores(placement, design);
  check_slots(placement, design);
}

}  // namespace xdna_gemm
