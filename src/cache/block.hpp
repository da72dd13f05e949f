// Recognising a view as a block of a matrix, by its address and strides.
#pragma once

#include <cstdint>
#include <optional>

#include "src/runtime/team.hpp"
#include "xdna_gemm/matrix.hpp"

namespace xdna_gemm::detail {

// In the rows and columns of a matrix that is turned so that its rows are contiguous.
struct Block {
  Range rows;
  Range cols;
  bool transposed = false;  // in the view that it was found from

  Index elements() const { return rows.size() * cols.size(); }
  friend bool operator==(const Block&, const Block&) = default;
};

inline Index address_of(const void* data) {
  return static_cast<Index>(reinterpret_cast<std::uintptr_t>(data));
}

inline InputView with_contiguous_rows(InputView matrix) {
  const bool is_one_contiguous_column = matrix.cols() == 1 && matrix.row_stride() == 1;
  return matrix.col_stride() == 1 && !is_one_contiguous_column ? matrix : matrix.transposed();
}

// Nothing if `view` is no block of `matrix`, or if that has no contiguous rows in ascending order.
inline std::optional<Block> locate(InputView view, InputView matrix) {
  const Index stride = matrix.rows() == 1 ? matrix.cols() : matrix.row_stride();
  const Index offset_bytes = address_of(view.data()) - address_of(matrix.data());
  if (matrix.empty() || view.type() != matrix.type() || matrix.col_stride() != 1 || stride < matrix.cols() ||
      offset_bytes < 0 || offset_bytes % view.element_bytes() != 0)
    return std::nullopt;
  const Index row = offset_bytes / view.element_bytes() / stride;
  const Index col = offset_bytes / view.element_bytes() % stride;
  for (const bool transposed : {false, true}) {
    const InputView turned = transposed ? view.transposed() : view;
    const Block block{{row, row + turned.rows()}, {col, col + turned.cols()}, transposed};
    if ((turned.rows() == 1 || turned.row_stride() == stride) &&
        (turned.cols() == 1 || turned.col_stride() == 1) && block.rows.end <= matrix.rows() &&
        block.cols.end <= matrix.cols())
      return block;
  }
  return std::nullopt;
}

}  // namespace xdna_gemm::detail
