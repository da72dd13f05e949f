// A context's one cache of converted operands.
//
// A matrix enters it as a `Held`: the snapshot of a PackedMatrix, or the caller's own memory under keep(). An
// engine sees only views. It asks here whether one is a block of a held matrix, and gets that block in its
// own form. A copy is known to be current, or is checked in full.
#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <list>
#include <memory>

#include "src/cache/copy.hpp"
#include "xdna_gemm/context.hpp"
#include "xdna_gemm/layout.hpp"

namespace xdna_gemm::detail {

// Copies of one block are the same if their forms are.
struct Form {
  enum class Reader {
    checker,  // holds nothing, and watches for a forgotten refresh()
    cpu,      // has copies only of what never changes: it reads the rest where it lies
    npu,
  };

  Reader reader = Reader::checker;
  std::size_t bytes = 0;
  Operand operand = Operand::b;  // these two are the NPU's
  OperandLayout layout = {};

  friend bool operator==(const Form&, const Form&) = default;
};

// Any number of threads may use it at once.
class OperandCache {
 public:
  class Held;

  OperandCache(std::size_t budget_bytes, int threads, bool checks_promises)
      : budget_bytes_(budget_bytes),
        limit_bytes_(budget_bytes),
        threads_(threads),
        checks_promises_(checks_promises) {}

  // The current copy of `view`, or null if that is not held or there is no room. `make` allocates, and throws
  // an Error if the device has no more memory.
  std::shared_ptr<Converted> find(InputView view, const Form& form,
                                  const std::function<std::unique_ptr<Converted>()>& make);

  // If this cache checks promises, throws for a kept matrix that has changed since a product last read
  // `view`.
  void check(InputView view);

  // Every context's copies of that memory are converted again before they are next used.
  static void mark_stale(InputView written);

  // Converts what it can of a marked part at once, while that is in the CPU's cache.
  void convert_now(InputView changed);

  // For when locked memory runs out. Drops one of the NPU's copies for good, and returns whether there was
  // one.
  bool give_way();

  void clear();
  std::size_t bytes() const { return bytes_; }

 private:
  struct Slot {
    Block block;
    Form form;
    std::shared_ptr<Copy> copy;  // null while there is no room for it
    std::uint64_t last_use = 0;
  };

  std::shared_ptr<Copy> find_copy(InputView view, const Form& form,
                                  const std::function<std::unique_ptr<Converted>()>& make);
  Slot& slot_of(Held& held, const Block& block, const Form& form);
  bool make_room(std::size_t bytes, std::uint64_t unused_since);
  Slot* least_recent(const std::function<bool(const Slot&)>& among);
  void empty(Slot& slot);

  const std::size_t budget_bytes_;
  std::size_t limit_bytes_;  // lower than the budget once the device has run out
  const int threads_;
  const bool checks_promises_;
  std::atomic<std::size_t> bytes_ = 0;
  std::atomic<int> held_count_ = 0;
  std::uint64_t clock_ = 0;  // counts uses
};

// While it lives, the cache may hold copies of the matrix. It must not outlive the cache's engine.
class OperandCache::Held {
 public:
  // A snapshot has no changes, until mark_all_stale().
  Held(OperandCache& cache, InputView matrix, Changes changes);
  Held(const Held&) = delete;
  Held& operator=(const Held&) = delete;
  ~Held();

  void mark_all_stale();

 private:
  friend class OperandCache;

  Block block_changed_by(InputView written) const;
  void mark(const Block& changed);
  Vigilance vigilance() const;

  OperandCache& cache_;
  const InputView matrix_;  // with contiguous rows
  const Changes changes_;
  std::list<Slot> slots_;  // the latest used first
};

}  // namespace xdna_gemm::detail
