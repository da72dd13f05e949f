#include "src/stream/read_placement.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "src/stream/cores.hpp"
#include "src/stream/writes.hpp"
#include "support/fail.hpp"
#include "xdna_gemm/lint.hpp"

namespace xdna_gemm {
namespace {

void check_device(const StreamHeader& header, const Device& device) {
  if (header.generation != device.stream.generation || header.rows != device.rows() ||
      header.memory_tile_rows != device.memory_tile_rows) {
    fail(ErrorCode::bad_file, "its header is for another device, of generation {} with {} rows",
         header.generation, header.rows);
  }
}

// An operand's streams are numbered by where each starts in the matrix.
void read_channels(const std::vector<ShimTransfer>& transfers, Placement& placement) {
  std::map<ShimChannel, PatchOp> starts;
  for (const ShimTransfer& transfer : transfers) {
    if (!transfer.buffer || transfer.buffer->argument > static_cast<std::uint32_t>(Operand::c))
      fail(ErrorCode::bad_file, "op {} moves none of A, B and C", transfer.op);
    starts.try_emplace(transfer.channel, *transfer.buffer);
  }
  std::multimap<Index, ShimChannel> by_offset;
  for (const auto& [channel, start] : starts) by_offset.emplace(start.offset_bytes, channel);
  for (const auto& [offset, channel] : by_offset) {
    placement.channels(static_cast<Operand>(starts[channel].argument)).push_back(channel);
    placement.partition_columns = std::max(placement.partition_columns, channel.column + 1);
  }
}

int read_token_id(const std::vector<ShimTransfer>& transfers) {
  const auto first =
      std::ranges::find_if(transfers, [](const ShimTransfer& each) { return each.task.token; });
  if (first == transfers.end()) fail(ErrorCode::bad_file, "no transfer raises a token, so none is awaited");
  if (!first->token_id) fail(ErrorCode::bad_file, "op {} raises a token with no id", first->op);
  return *first->token_id;
}

struct CoreWrites {
  std::optional<std::uint32_t> lowest_address;
  std::optional<int> first_lock;
};

// By row, and then by column.
std::map<std::pair<int, int>, CoreWrites> writes_to_cores(const std::vector<Op>& ops) {
  std::map<std::pair<int, int>, CoreWrites> cores;
  for (const Op& op : ops) {
    for_each_write(op, [&](const Write& write) {
      const auto [column, row, offset] = write.target.tile;
      if (write.target.kind == Register::Kind::core_memory) {
        auto& lowest = cores[{row, column}].lowest_address;
        lowest = std::min(lowest.value_or(offset), offset);
      } else if (write.target.kind == Register::Kind::core_lock) {
        auto& lock = cores[{row, column}].first_lock;
        lock = lock.value_or(write.target.id);
      }
    });
  }
  return cores;
}

// Every core gets the same parameters, so it does not matter which of them computes what.
void read_cores(const std::vector<Op>& ops, const Design& design, Placement& placement) {
  bool in_lowest_columns = true;
  for (const auto& [place, writes] : writes_to_cores(ops)) {
    const TileAddress tile{place.second, place.first};
    if (!writes.lowest_address || !writes.first_lock) {
      fail(ErrorCode::bad_file, "core ({}, {}) should get both its parameters and its lock set", tile.column,
           tile.row);
    }
    in_lowest_columns = in_lowest_columns && tile == core_tile(placement.cores.size(), design);
    placement.cores.push_back({*writes.lowest_address, *writes.first_lock});
    placement.core_tiles.push_back(tile);
    placement.partition_columns = std::max(placement.partition_columns, tile.column + 1);
  }
  if (in_lowest_columns) placement.core_tiles.clear();
}

// The first task that the stream gives to one side of a memory tile.
std::span<const MemoryTransfer> first_ring(std::span<const MemoryTransfer> transfers, int column,
                                           bool fills) {
  const auto first = std::ranges::find_if(transfers, [&](const MemoryTransfer& each) {
    return each.channel.column == column && each.channel.fills == fills;
  });
  const std::span ring(first, std::find_if(first, transfers.end(), [&](const MemoryTransfer& each) {
                         return each.op != first->op || each.channel != first->channel;
                       }));
  const auto acquires_lock = [](const MemoryTransfer& each) { return each.descriptor.acquire.has_value(); };
  if (ring.size() != SlotTasks::slots || !std::ranges::all_of(ring, acquires_lock)) {
    fail(ErrorCode::bad_file, "memory tile {} is not {} by a chain of {} descriptors that each take a lock",
         column, fills ? "filled" : "drained", SlotTasks::slots);
  }
  return ring;
}

SlotChannel slot_channel(std::span<const MemoryTransfer> ring) {
  SlotChannel channel{ring.front().channel.index};
  for (std::size_t slot = 0; slot < ring.size(); ++slot) {
    channel.descriptors.at(slot) = ring[slot].task.descriptor;
    channel.locks.at(slot) = ring[slot].descriptor.acquire.value_or(LockUse{}).lock;
  }
  return channel;
}

// Only the xclbin says which stream of B a memory tile gets, so they are taken in the stream's order.
void read_slots(std::span<const MemoryTransfer> transfers, Placement& placement) {
  for (const MemoryTransfer& transfer : transfers) {
    const int column = transfer.channel.column;
    if (std::ranges::count(placement.slots, column, &SlotPlacement::column) != 0) continue;
    const std::span fills = first_ring(transfers, column, true);
    placement.slots.push_back(
        {column, static_cast<std::uint32_t>(fills.front().descriptor.address_words * word_bytes),
         slot_channel(fills), slot_channel(first_ring(transfers, column, false))});
    placement.partition_columns = std::max(placement.partition_columns, column + 1);
  }
}

}  // namespace

Placement read_placement(const InstructionStream& stream, Shape launch, const Design& design) {
  check_device(stream.header, design.device);
  const StreamReport report = lint_stream(stream);
  const std::vector<ShimTransfer>& transfers = report.transfers;
  // A header that counts only the design's columns is widened to hold every tile in use.
  Placement placement{.token_id = read_token_id(transfers), .partition_columns = stream.header.columns};
  read_channels(transfers, placement);
  read_slots(report.memory_transfers, placement);
  read_cores(stream.ops, design, placement);
  if (placement.cores.empty()) placement.only_launch = launch;
  check_placement(placement, design);
  return placement;
}

}  // namespace xdna_gemm
