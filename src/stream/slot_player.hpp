// Plays the tasks of two channels of a memory tile against its locks, on counts of words alone. One channel
// fills the tile's memory, and the other drains it.
//
// Nothing but the locks orders the two. So the tasks are played twice: with every fill as early as it can be,
// and with every fill as late. All other timings lie between, so if both drain the same words, any would.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "xdna_gemm/registers.hpp"

namespace xdna_gemm {

using LockValues = std::array<int, memory_tile_locks>;

// A task whose descriptors are valid, are not empty and have no extras.
struct QueuedChain {
  Index op = 0;
  Index repeats = 1;
  std::vector<int> ids;
  std::vector<MemoryDescriptor> links;

  bool uses_lock(int lock) const;
};

// Words that lie side by side, and came from one place.
struct SlotPiece {
  Index at = 0;  // among those that are drained, or in the tile's memory
  Index length = 0;
  bool stale = false;  // no fill has written them, so they are what the memory held before
  Index from = 0;      // among those that the fills receive or, if stale, in the tile's memory
  friend bool operator==(const SlotPiece&, const SlotPiece&) = default;
};

struct SlotTrouble {
  enum class Kind { stall, lock_overflow, race };
  Kind kind{};
  std::optional<Index> op;  // that queued the task, if there is one to blame
  std::string message;
};

// One timing.
class SlotTiming {
 public:
  struct Side {
    std::deque<QueuedChain> queue;  // of the unfinished tasks
    Index steps = 0;                // the descriptors that the first has run
    Index words = 0;                // that all have moved

    const MemoryDescriptor& next() const;
  };

  // Each runs its channel's next descriptor, unless that must wait for a lock or would pass `most_words`.
  bool step_fill(Index most_words);
  bool step_drain(Index most_words);

  // What the fills have left in the memory.
  std::vector<SlotPiece> written() const;

  LockValues locks{};
  Side fill;
  Side drain;
  std::vector<SlotPiece> drained;
  std::optional<SlotTrouble> overflow;

 private:
  std::optional<SlotPiece> advance(Side& side, Index most_words);
  SlotPiece piece_from(Index address) const;

  std::map<Index, SlotPiece> contents_;  // by address; they do not overlap
};

class SlotPlayer {
 public:
  void set_lock(int lock, int value) { early_.locks.at(lock) = late_.locks.at(lock) = value; }
  void queue(bool fills, const QueuedChain& chain);

  // The receivers need `words` in all, and the fills can get `arrived_words`.
  std::optional<SlotTrouble> supply(Index words, Index arrived_words);

  // The receivers are known to have had `words`, which supply() has given them.
  std::optional<SlotTrouble> prove(Index words, Index arrived_words);

  // How far the tasks may have got, and how far they must have.
  const SlotTiming& possible() const { return early_; }
  const SlotTiming& proven() const { return late_; }

 private:
  SlotTiming early_;
  SlotTiming late_;
};

}  // namespace xdna_gemm
