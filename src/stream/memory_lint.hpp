// The part of the lint that follows the memory tiles' descriptors, queues and locks.
#pragma once

#include <bitset>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "src/stream/slot_player.hpp"
#include "src/stream/task_ledger.hpp"
#include "src/stream/writes.hpp"
#include "xdna_gemm/lint.hpp"

namespace xdna_gemm {

class MemoryLint {
 public:
  using Report = std::function<void(Finding)>;

  // The ledger and the list must outlive it.
  MemoryLint(TaskLedger& ledger, std::vector<MemoryTransfer>& transfers, Report report)
      : ledger_(ledger), transfers_(transfers), report_(std::move(report)) {}

  // Returns false unless the write only sets up a transfer.
  bool write(std::size_t op, const Write& write);

  // At the end of the stream.
  void play_locks() const;

 private:
  struct Use {
    std::size_t task = 0;  // in the ledger
    std::size_t op = 0;
  };

  struct Stored {
    DescriptorWords words{};
    std::bitset<descriptor_words> written;
    std::optional<Use> last_use;
  };

  struct Tile {
    std::map<int, Stored> descriptors;
    std::map<int, Use> last_lock_uses;
    std::map<int, int> lock_values;  // those that the stream sets
    std::map<MemoryChannel, std::vector<QueuedChain>> tasks;
    bool playable = true;  // its locks were set first, and all its tasks are sound and fit the queues at once
  };

  void write_descriptor(std::size_t op, Tile& tile, const Write& write);
  void write_lock(std::size_t op, Tile& tile, const Write& write);
  void enqueue(std::size_t op, Tile& tile, const MemoryChannel& channel, const Task& task);
  void play_locks(int column, const Tile& tile) const;

  TaskLedger& ledger_;
  std::vector<MemoryTransfer>& transfers_;
  Report report_;
  std::map<int, Tile> tiles_;  // by column
};

}  // namespace xdna_gemm
