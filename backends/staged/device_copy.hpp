// A block of a packed or kept matrix in one of the array's own buffers, as the context's cache holds it.
#pragma once

#include <functional>
#include <mutex>

#include "backends/staged/driver.hpp"
#include "backends/staged/host.hpp"
#include "src/cache/copy.hpp"
#include "src/front/tally.hpp"

namespace xdna_gemm::staged {

class DeviceCopy final : public detail::Converted {
 public:
  using AwaitReaders = std::function<void(const SharedBuffer&)>;

  // The buffer holds a row-major matrix of `rows` x `cols`, with the source at its top left.
  DeviceCopy(SharedBuffer buffer, InputView source, Index rows, Index cols, const Host& host,
             detail::Tally& tally, AwaitReaders await)
      : buffer_(std::move(buffer)),
        source_rows_(source.rows()),
        source_cols_(source.cols()),
        padded_(row_major(static_cast<Bf16*>(buffer_->data()), rows, cols)),
        host_(host),
        tally_(tally),
        await_(std::move(await)) {}

  void await_readers() override { await_(buffer_); }

  // A part at the source's edge brings the padding beyond it.
  void convert(InputView part, Index row, Index col) override {
    const detail::Charge charge(tally_.staging);
    const MatrixView<Bf16> target =
        padded_.block(row, col, row + part.rows() == source_rows_ ? padded_.rows - row : part.rows(),
                      col + part.cols() == source_cols_ ? padded_.cols - col : part.cols());
    host_.pack(part, target);
    const Index row_bytes = padded_.cols * Index{sizeof(Bf16)};
    const std::scoped_lock lock(mutex_);
    unsynced_ = unsynced_.hull({row * row_bytes, (row + target.rows) * row_bytes});
  }

  // Ready for a launch.
  SharedBuffer synced() {
    const detail::Charge charge(tally_.staging);
    const std::scoped_lock lock(mutex_);
    if (unsynced_.size() > 0) buffer_->sync_to_device(unsynced_.begin, unsynced_.size());
    unsynced_ = {};
    return buffer_;
  }

 private:
  const SharedBuffer buffer_;
  const Index source_rows_;
  const Index source_cols_;
  const MatrixView<Bf16> padded_;
  const Host& host_;
  detail::Tally& tally_;
  const AwaitReaders await_;
  std::mutex mutex_;
  Range unsynced_;  // bytes
};

}  // namespace xdna_gemm::staged
