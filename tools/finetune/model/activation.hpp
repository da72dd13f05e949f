// A matrix of a pass. Its memory only grows, so batches of changing sizes soon allocate nothing.
#pragma once

#include "common.hpp"
#include "support/buffer.hpp"

namespace finetune {

class Activation {
 public:
  // The values are then unspecified.
  MatrixView<float> resize(Index rows, Index cols) {
    view_ = {};  // the memory goes first, even if no more is to be had
    return view_ = xdna_gemm::row_major(memory_.reserve<float>(rows * cols), rows, cols);
  }

  MatrixView<float> view() const { return view_; }

 private:
  xdna_gemm::Buffer memory_;
  MatrixView<float> view_;
};

}  // namespace finetune
