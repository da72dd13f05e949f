// Lists the cache lines that a strip should request while it multiplies.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "backends/cpu/kernels.hpp"
#include "src/front/output.hpp"
#include "src/runtime/buffer.hpp"
#include "src/runtime/team.hpp"

namespace xdna_gemm::cpu {

// Walks the cache lines of equally spaced runs of bytes.
class LineWalk {
 public:
  LineWalk() = default;

  LineWalk(const void* first, Index runs, Index run_bytes, Index stride_bytes)
      : run_(reinterpret_cast<Address>(first)), runs_left_(runs), stride_bytes_(stride_bytes) {
    const bool aligned = (run_ | stride_bytes) % cache_line_bytes == 0;
    lines_per_run_ = ceil_div(run_bytes, cache_line_bytes) + (aligned ? 0 : 1);
  }

  // A view with no contiguous dimension has no lines to walk.
  static LineWalk over(InputView view) {
    if (view.col_stride() != 1) view = view.transposed();
    if (view.col_stride() != 1) return {};
    return {view.data(), view.rows(), view.cols() * view.element_bytes(),
            view.row_stride() * view.element_bytes()};
  }

  Index lines() const { return runs_left_ * lines_per_run_; }

  // Writes up to `count` further addresses and returns their end. It may write up to a batch beyond that.
  Address* take(Index count, Address* __restrict out) {
    while (count > 0 && runs_left_ > 0) {
      const Index taken = std::min(count, lines_per_run_ - line_);
      for (Index done = 0; done < taken; done += prefetch_batch) {
        const Address first = run_ + (line_ + done) * cache_line_bytes;
#pragma GCC unroll 8
        for (Index i = 0; i < prefetch_batch; ++i) out[done + i] = first + i * cache_line_bytes;
      }
      out += taken;
      count -= taken;
      line_ += taken;
      if (line_ == lines_per_run_) {
        line_ = 0;
        run_ += stride_bytes_;
        --runs_left_;
      }
    }
    return out;
  }

 private:
  Address run_ = 0;
  Index runs_left_ = 0;
  Index stride_bytes_ = 0;
  Index lines_per_run_ = 0;
  Index line_ = 0;
};

class PrefetchList {
 public:
  void clear() { end_ = lines_.data(); }
  void add(LineWalk& walk, Index count) {
    end_ = walk.take(std::min(count, capacity - (end_ - begin())), end_);
  }

  void add_run(const Word* first, Index words) {
    LineWalk walk(first, 1, words * Index{sizeof(Word)}, 0);
    add(walk, walk.lines());
  }

  void add_output(const Output& output, Range rows, Range cols) {
    for (const InputView& view : {InputView(output.c), InputView(output.epilogue.pre_activation)}) {
      if (view.empty()) continue;
      LineWalk walk = LineWalk::over(view.block(rows.begin, cols.begin, rows.size(), cols.size()));
      add(walk, walk.lines());
    }
  }

  const Address* begin() const { return lines_.data(); }
  const Address* end() const { return end_; }

 private:
  static constexpr Index capacity = 512;  // about as many as a strip can request

  std::array<Address, capacity + prefetch_batch> lines_{};
  Address* end_ = lines_.data();
};

}  // namespace xdna_gemm::cpu
