// The cache lines that a strip requests while it multiplies, which leaves the memory system idle.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "support/buffer.hpp"
#include "xdna_gemm/matrix.hpp"

namespace xdna_gemm::cpu {

// An integer, since the lines of a prefetch may reach past the end of an object.
using Address = std::uintptr_t;

// Walks the cache lines of equally spaced runs of bytes.
class LineWalk {
 public:
  LineWalk() = default;

  LineWalk(const void* first, Index runs, Index run_bytes, Index stride_bytes)
      : line_(reinterpret_cast<Address>(first)) {
    const bool aligned = (line_ | stride_bytes) % cache_line_bytes == 0;
    left_in_run_ = lines_per_run_ = ceil_div(run_bytes, cache_line_bytes) + (aligned ? 0 : 1);
    gap_bytes_ = stride_bytes - lines_per_run_ * cache_line_bytes;
    lines_ = runs * lines_per_run_;
  }

  // A view with no contiguous dimension has no lines to walk.
  static LineWalk over(InputView view) {
    if (view.col_stride() != 1) view = view.transposed();
    if (view.col_stride() != 1 || view.empty()) return {};
    const Index run_bytes = view.cols() * view.element_bytes();
    if (view.row_stride() == view.cols()) return {view.data(), 1, view.rows() * run_bytes, 0};
    return {view.data(), view.rows(), run_bytes, view.row_stride() * view.element_bytes()};
  }

  Index lines() const { return lines_; }

  // The first of so many equal parts. The rest stays.
  LineWalk split_off(Index parts) {
    LineWalk first = *this;
    if (lines_ == 0) return first;
    first.lines_ = ceil_div(lines_, parts);
    lines_ -= first.lines_;
    const Index reached = lines_per_run_ - left_in_run_ + first.lines_;
    line_ += first.lines_ * cache_line_bytes + reached / lines_per_run_ * gap_bytes_;
    left_in_run_ = lines_per_run_ - reached % lines_per_run_;
    return first;
  }

  Address take() {
    const bool ends_run = --left_in_run_ == 0;
    const Address taken = line_;
    line_ += cache_line_bytes + (ends_run ? gap_bytes_ : 0);
    left_in_run_ = ends_run ? lines_per_run_ : left_in_run_;
    --lines_;
    return taken;
  }

 private:
  Address line_ = 0;
  Index lines_ = 0;
  Index left_in_run_ = 0;
  Index lines_per_run_ = 0;
  Index gap_bytes_ = 0;
};

// Walks that are taken one after the other, from the last that was added.
class Requests {
 public:
  void add(const LineWalk& walk) {
    if (walk.lines() > 0) walks_[count_++] = walk;
    lines_ += walk.lines();
  }

  Index lines() const { return lines_; }  // of all that were added

  // Empty once there are no more.
  LineWalk take_walk() { return count_ > 0 ? walks_[--count_] : LineWalk{}; }

 private:
  std::array<LineWalk, 4> walks_;
  int count_ = 0;
  Index lines_ = 0;
};

}  // namespace xdna_gemm::cpu
