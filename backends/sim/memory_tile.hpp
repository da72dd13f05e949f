// The part of a memory tile that a stream programs, during one run: the descriptors, queues and locks that
// pass one stream of B through a pool. As in a shim, a task holds its place until C proves it finished.
#pragma once

#include <map>
#include <optional>

#include "backends/sim/flow.hpp"
#include "src/stream/writes.hpp"
#include "xdna_gemm/simulator.hpp"

namespace xdna_gemm::sim {

class MemoryTile {
 public:
  MemoryTile(const SlotPlacement& place, const Design& design, const LockValues& locks);

  int column() const { return place_.column; }

  // Each throws DeviceFault, blaming `op` unless a task is at fault. The two counts are as in SlotPlayer.
  void write(Index op, const Write& write);
  void supply(Index op, Index words, Index arrived_words);
  void prove(Index op, Index words, Index arrived_words);

  // The words that it may have taken from its shim, and those that it must have.
  Index possible_fill_words() const { return player_.possible().fill.words; }
  Index proven_fill_words() const { return player_.proven().fill.words; }

  // At the end of the stream. Throws if a task is left.
  Relay finish() const;
  const LockValues& locks() const { return player_.proven().locks; }

 private:
  void write_descriptor(Index op, const Write& write);
  void write_lock(Index op, const Write& write);
  void enqueue(Index op, const MemoryChannel& channel, const Task& task);
  MemoryDescriptor checked_link(Index op, const SlotChannel& channel, int id);
  bool owns_lock(int lock) const;
  template <class Matches>
  std::optional<Index> op_of_unfinished(Matches matches) const;
  void raise(Index op, const std::optional<SlotTrouble>& trouble) const;
  Fault at(FaultKind kind, Index op) const { return {kind, op, place_.column, memory_tile_row}; }

  SlotPlacement place_;
  MemoryTileLimits limits_;
  Range pool_words_;
  std::map<int, DescriptorWords> descriptors_;
  SlotPlayer player_;
  int tasks_ = 0;
};

}  // namespace xdna_gemm::sim
