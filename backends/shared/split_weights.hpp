// A PackedMatrix of a shared context. The split can depend on A's rows, so it keeps a whole snapshot, and
// each side's columns for the latest splits.
#pragma once

#include <memory>
#include <mutex>

#include "backends/staged/host.hpp"
#include "backends/staged/recent.hpp"
#include "src/front/engine.hpp"

namespace xdna_gemm::shared {

class SplitWeights final : public detail::PackedOperand {
 public:
  // Null for a side that has no columns.
  struct Halves {
    std::unique_ptr<detail::PackedOperand> npu;
    std::unique_ptr<detail::PackedOperand> cpu;
    Index fills = 0;  // of the snapshot, when these were last filled
  };

  SplitWeights(Index k, Index n, detail::Engine& npu, detail::Engine& cpu)
      : PackedOperand(k, n), npu_(npu), cpu_(cpu), columns_(n, k) {}

  void fill(InputView b) override {
    staged::Host(cpu_.settings.target, cpu_.settings.threads).pack(b, columns_.transposed());
    ++fills_;
  }

  std::shared_ptr<const Halves> split_at(Index npu_columns) const {
    const std::scoped_lock lock(mutex_);
    if (splits_.find(npu_columns) == nullptr) {
      if (splits_.size() == max_splits) splits_.drop_oldest();
      splits_.add(npu_columns, std::make_shared<Halves>());
    }
    const std::shared_ptr<Halves> halves = *splits_.find(npu_columns);
    if (halves->fills != fills_) {
      fill_half(halves->npu, npu_, 0, npu_columns);
      fill_half(halves->cpu, cpu_, npu_columns, cols - npu_columns);
      halves->fills = fills_;
    }
    return halves;
  }

 private:
  static constexpr Index max_splits = 2;  // one for a prompt, and one for the tokens after it

  void fill_half(std::unique_ptr<detail::PackedOperand>& half, detail::Engine& side, Index first,
                 Index count) const {
    if (count == 0) return;
    if (!half) half = side.make_packed(rows, count);
    half->fill(columns_.transposed().block(0, first, rows, count));
  }

  detail::Engine& npu_;
  detail::Engine& cpu_;
  Matrix<Bf16> columns_;
  Index fills_ = 0;
  mutable std::mutex mutex_;
  mutable staged::RecentlyUsed<Index, std::shared_ptr<Halves>> splits_;
};

}  // namespace xdna_gemm::shared
