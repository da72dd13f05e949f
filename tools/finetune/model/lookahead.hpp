// Memory that a thread will soon need, fetched a few lines at a time between its products. It is for what
// lies at no fixed distance from their operands: see blocks::Ahead.
#pragma once

#include <algorithm>
#include <vector>

#include "model/blocks.hpp"

namespace finetune {

class Lookahead {
 public:
  // Forgets what is still to be fetched. The pieces that are added next are spread over about so many
  // multiply-adds.
  void begin(Index multiply_adds) {
    pieces_.clear();
    piece_ = 0;
    row_ = col_ = lines_ = credit_ = 0;
    work_ = std::max<Index>(multiply_adds, 1);
  }

  // Its rows are contiguous.
  void add(MatrixView<const float> piece) {
    if (piece.empty()) return;
    pieces_.push_back(piece);
    lines_ += piece.rows * xdna_gemm::ceil_div(piece.cols, blocks::line_floats);
  }

  void advance(Index multiply_adds) {
    credit_ += multiply_adds * lines_;
    while (credit_ > 0 && piece_ < pieces_.size()) {
      const MatrixView<const float>& piece = pieces_[piece_];
      const float* const row = piece.data + row_ * piece.row_stride;
      Index col = col_;
      Index credit = credit_;
      for (; col < piece.cols && credit > 0; col += blocks::line_floats, credit -= work_)
        blocks::prefetch(row, col);
      credit_ = credit;
      col_ = col < piece.cols ? col : 0;
      if (col_ == 0 && ++row_ == piece.rows) {
        row_ = 0;
        ++piece_;
      }
    }
  }

 private:
  std::vector<MatrixView<const float>> pieces_;
  std::size_t piece_ = 0;  // the next line is in this piece, at this row and column
  Index row_ = 0;
  Index col_ = 0;
  Index lines_ = 0;
  Index work_ = 1;
  Index credit_ = 0;  // each multiply-add earns lines_, and a line costs work_
};

}  // namespace finetune
