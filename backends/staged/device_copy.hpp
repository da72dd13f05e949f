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

  // `source` is turned as the layout stores it.
  DeviceCopy(SharedBuffer buffer, InputView source, const OperandLayout& layout, const Host& host,
             detail::Tally& tally, AwaitReaders await)
      : buffer_(std::move(buffer)),
        source_rows_(source.rows()),
        source_cols_(source.cols()),
        layout_(layout),
        host_(host),
        tally_(tally),
        await_(std::move(await)) {}

  void await_readers() override { await_(buffer_); }

  // A part at the source's edge brings the padding beyond it.
  void convert(InputView part, Index row, Index col) override {
    const detail::Charge charge(tally_.staging);
    const Range rows{row, row + part.rows() == source_rows_ ? layout_.rows : row + part.rows()};
    const Range cols{col, col + part.cols() == source_cols_ ? layout_.cols : col + part.cols()};
    host_.packer().pack(part, layout_, rows, cols, static_cast<std::byte*>(buffer_->data()));
    const auto [offset, size] = layout_.bytes_of(row, col, rows.size(), cols.size());
    const std::scoped_lock lock(mutex_);
    unsynced_ = unsynced_.hull({offset, offset + size});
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
  const OperandLayout layout_;
  const Host& host_;
  detail::Tally& tally_;
  const AwaitReaders await_;
  std::mutex mutex_;
  Range unsynced_;  // bytes
};

}  // namespace xdna_gemm::staged
