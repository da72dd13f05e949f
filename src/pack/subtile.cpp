#include "xdna_gemm/subtile.hpp"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "support/fail.hpp"

namespace xdna_gemm {
namespace {

// A column-major layout is the row-major layout of the transpose.
SubtileLayout transposed(SubtileLayout layout) { return {layout.cols, layout.rows, !layout.col_major}; }

template <class T>
void check_operands(MatrixView<T> matrix, SubtileLayout layout, std::size_t packed_size) {
  const Index needed = subtiled_size(matrix.rows, matrix.cols, layout);
  if (std::cmp_not_equal(packed_size, needed)) {
    fail(ErrorCode::invalid_argument,
         "a {}x{} matrix in {}x{} sub-tiles takes {} elements, but the buffer has {}", matrix.rows,
         matrix.cols, layout.rows, layout.cols, needed, packed_size);
  }
  if (matrix.data == nullptr && !matrix.empty()) {
    fail(ErrorCode::invalid_argument, "a {}x{} matrix has a null data pointer", matrix.rows, matrix.cols);
  }
}

// Calls visit(element, its place in the packed order) for each element of the matrix.
template <class T, class Visit>
void for_each_element(MatrixView<T> matrix, SubtileLayout layout, Visit visit) {
  if (layout.col_major) {
    matrix = matrix.transposed();
    layout = transposed(layout);
  }
  std::size_t subtile_start = 0;
  for (Index top = 0; top < matrix.rows; top += layout.rows) {
    const Index height = std::min(layout.rows, matrix.rows - top);
    for (Index left = 0; left < matrix.cols; left += layout.cols) {
      const Index width = std::min(layout.cols, matrix.cols - left);
      for (Index row = 0; row < height; ++row) {
        for (Index col = 0; col < width; ++col) {
          visit(matrix(top + row, left + col),
                subtile_start + static_cast<std::size_t>(row * layout.cols + col));
        }
      }
      subtile_start += static_cast<std::size_t>(layout.rows * layout.cols);
    }
  }
}

template <class T>
void pack(MatrixView<const T> matrix, SubtileLayout layout, std::span<T> packed) {
  check_operands(matrix, layout, packed.size());
  if (std::cmp_not_equal(packed.size(), matrix.rows * matrix.cols)) std::ranges::fill(packed, T{});
  for_each_element(matrix, layout, [&](const T& element, std::size_t place) { packed[place] = element; });
}

template <class T>
void unpack(std::span<const T> packed, SubtileLayout layout, MatrixView<T> matrix) {
  check_operands(matrix, layout, packed.size());
  for_each_element(matrix, layout, [&](T& element, std::size_t place) { element = packed[place]; });
}

}  // namespace

SubtileLayout subtile_layout(Operand operand, const Design& design) {
  const Shape vmac = core_kernel(design).vmac;
  if (operand == Operand::a) return {vmac.m, vmac.k};
  if (operand == Operand::b) return {vmac.k, vmac.n, design.b_layout == BLayout::col};
  return {vmac.m, vmac.n};
}

Index subtiled_size(Index rows, Index cols, SubtileLayout layout) {
  checked_element_count(rows, cols);
  if (checked_element_count(layout.rows, layout.cols) == 0) {
    fail(ErrorCode::invalid_argument, "a sub-tile cannot be {}x{}: sizes start at 1", layout.rows,
         layout.cols);
  }
  return static_cast<Index>(checked_element_count(round_up(rows, layout.rows), round_up(cols, layout.cols)));
}

Index subtiled_offset(Index row, Index col, Index rows, Index cols, SubtileLayout layout) {
  subtiled_size(rows, cols, layout);
  if (row < 0 || row >= rows || col < 0 || col >= cols) {
    fail(ErrorCode::invalid_argument, "element ({}, {}) is outside a {}x{} matrix", row, col, rows, cols);
  }
  if (layout.col_major) {
    std::swap(row, col);
    std::swap(rows, cols);
    layout = transposed(layout);
  }
  const Index subtile = row / layout.rows * ceil_div(cols, layout.cols) + col / layout.cols;
  return (subtile * layout.rows + row % layout.rows) * layout.cols + col % layout.cols;
}

void pack_subtiles(MatrixView<const Bf16> matrix, SubtileLayout layout, std::span<Bf16> packed) {
  pack(matrix, layout, packed);
}

void pack_subtiles(MatrixView<const float> matrix, SubtileLayout layout, std::span<float> packed) {
  pack(matrix, layout, packed);
}

void unpack_subtiles(std::span<const Bf16> packed, SubtileLayout layout, MatrixView<Bf16> matrix) {
  unpack(packed, layout, matrix);
}

void unpack_subtiles(std::span<const float> packed, SubtileLayout layout, MatrixView<float> matrix) {
  unpack(packed, layout, matrix);
}

}  // namespace xdna_gemm
