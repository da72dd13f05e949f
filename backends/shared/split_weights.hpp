// A PackedMatrix of a shared context. The NPU keeps its columns of the snapshot. The split can depend on A's
// rows, so the CPU's are packed for the latest splits.
#pragma once

#include <memory>
#include <mutex>

#include "backends/staged/recent.hpp"
#include "backends/staged/snapshot.hpp"

namespace xdna_gemm::shared {

class SplitWeights final : public staged::Snapshot {
 public:
  SplitWeights(Index k, Index n, detail::Engine& npu, detail::Engine& cpu) : Snapshot(k, n, npu), cpu_(cpu) {}

  void fill(InputView b) override {
    Snapshot::fill(b);
    splits_ = {};
  }

  // From column `first` on.
  std::shared_ptr<const detail::PackedOperand> for_cpu(Index first) const {
    const std::scoped_lock lock(mutex_);
    if (const auto* const known = splits_.find(first)) return *known;
    if (splits_.size() == max_splits) splits_.drop_oldest();
    const std::shared_ptr<detail::PackedOperand> packed = cpu_.make_packed(rows, cols - first);
    packed->fill(view().block(0, first, rows, cols - first));
    return splits_.add(first, packed);
  }

 private:
  static constexpr Index max_splits = 2;  // one for a prompt, and one for the tokens after it

  detail::Engine& cpu_;
  mutable std::mutex mutex_;
  mutable staged::RecentlyUsed<Index, std::shared_ptr<detail::PackedOperand>> splits_;
};

}  // namespace xdna_gemm::shared
