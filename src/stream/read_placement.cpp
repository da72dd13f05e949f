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

}  // namespace

Placement read_placement(const InstructionStream& stream, Shape launch, const Design& design) {
  check_device(stream.header, design.device);
  const std::vector<ShimTransfer> transfers = lint_stream(stream).transfers;
  // A header that counts only the design's columns is widened to hold every tile in use.
  Placement placement{.token_id = read_token_id(transfers), .partition_columns = stream.header.columns};
  read_channels(transfers, placement);
  read_cores(stream.ops, design, placement);
  if (placement.cores.empty()) placement.only_launch = launch;
  check_placement(placement, design);
  return placement;
}

}  // namespace xdna_gemm
