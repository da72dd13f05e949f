// One layer's keys and values of the positions so far. Those of a head lie together, since a new token reads
// them all, and memory gives a long run much faster than pieces of rows.
#pragma once

#include "model/activation.hpp"
#include "model/blocks.hpp"
#include "model/loops.hpp"

namespace finetune {

class KeyCache {
 public:
  Index length() const { return length_; }

  // Forgets the later positions.
  void shorten(Index length) { length_ = std::min(length_, length); }

  // Both have a row for each new position, with the heads side by side.
  void append(MatrixView<const float> keys, MatrixView<const float> values, Index head_channels) {
    const Index runs = 2 * keys.cols / head_channels;
    const Stretch fresh{length_, length_ + keys.rows};
    if (fresh.end > capacity_) grow(runs, fresh.end + std::max<Index>(fresh.end / 2, 64), head_channels);
    length_ = fresh.end;
    for (Index i = 0; i < runs; ++i) {
      const Stretch head{i / 2 * head_channels, (i / 2 + 1) * head_channels};
      blocks::copy(columns_of(i % 2 == 0 ? keys : values, head), rows_of(run(i), fresh));
    }
  }

  // [positions, channels]
  MatrixView<const float> keys(Index head) const { return run(2 * head); }
  MatrixView<const float> values(Index head) const { return run(2 * head + 1); }

 private:
  MatrixView<float> run(Index i) const {
    return rows_of(memory_.view(), {i * capacity_, i * capacity_ + length_});
  }

  void grow(Index runs, Index capacity, Index head_channels) {
    Activation larger;
    larger.resize(runs * capacity, head_channels);
    for (Index i = 0; i < runs; ++i)
      blocks::copy(run(i), rows_of(larger.view(), {i * capacity, i * capacity + length_}));
    memory_ = std::move(larger);
    capacity_ = capacity;
  }

  Activation memory_;
  Index capacity_ = 0;  // in positions
  Index length_ = 0;
};

}  // namespace finetune
