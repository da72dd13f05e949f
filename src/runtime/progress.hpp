// A count that threads wait for.
#pragma once

#include <atomic>
#include <cstdint>

namespace xdna_gemm {

// It only rises, and may wrap around.
class Progress {
 public:
  using Count = std::uint32_t;

  Count count() const { return count_; }
  bool has_reached(Count goal) const { return static_cast<std::int32_t>(count_ - goal) >= 0; }

  // While nobody else uses it.
  void reset() { count_.store(0, std::memory_order_relaxed); }

  void advance() {
    ++count_;
    if (sleepers_ > 0) wake();
  }

  // Succeeds for one thread alone. Nobody may be waiting for `to`.
  bool claim(Count from, Count to) { return count_.compare_exchange_strong(from, to); }

  // Soon sleeps, since whoever is late may be queued for this core.
  void await(Count goal) {
    if (!has_reached(goal)) wait(goal);
  }

 private:
  void wake();
  void wait(Count goal);

  std::atomic<Count> count_ = 0;
  std::atomic<int> sleepers_ = 0;
};

}  // namespace xdna_gemm
