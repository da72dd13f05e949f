// Strided views stand in for transpose flags and leading dimensions. A view owns nothing.
#pragma once

#include <cstddef>
#include <span>
#include <type_traits>
#include <vector>

#include "xdna_gemm/bf16.hpp"
#include "xdna_gemm/shape.hpp"

namespace xdna_gemm {

// Strides count elements. Those of an input may be zero or negative.
template <class T>
struct MatrixView {
  T* data = nullptr;
  Index rows = 0;
  Index cols = 0;
  Index row_stride = 0;
  Index col_stride = 1;

  T& operator()(Index row, Index col) const { return data[row * row_stride + col * col_stride]; }
  bool empty() const { return rows == 0 || cols == 0; }
  MatrixView transposed() const { return {data, cols, rows, col_stride, row_stride}; }

  MatrixView block(Index row, Index col, Index height, Index width) const {
    T* const corner = height > 0 && width > 0 ? &(*this)(row, col) : data;
    return {corner, height, width, row_stride, col_stride};
  }

  operator MatrixView<const T>() const
    requires(!std::is_const_v<T>)
  {
    return {data, rows, cols, row_stride, col_stride};
  }
};

template <class T>
MatrixView<T> row_major(T* data, Index rows, Index cols) {
  return {data, rows, cols, cols, 1};
}

template <class T>
MatrixView<T> col_major(T* data, Index rows, Index cols) {
  return {data, rows, cols, 1, rows};
}

// Throws if a size is negative or past the limits in shape.hpp; otherwise returns rows x cols.
XDNA_GEMM_API std::size_t checked_element_count(Index rows, Index cols);

// Throws unless `count` is rows x cols.
XDNA_GEMM_API void check_element_count(std::size_t count, Index rows, Index cols);

template <class T, std::size_t extent>
MatrixView<T> row_major(std::span<T, extent> values, Index rows, Index cols) {
  check_element_count(values.size(), rows, cols);
  return row_major(values.data(), rows, cols);
}

template <class T, std::size_t extent>
MatrixView<T> col_major(std::span<T, extent> values, Index rows, Index cols) {
  return row_major(values, cols, rows).transposed();
}

// Of a std::mdspan with two dimensions and any strided layout.
template <class Mdspan>
  requires(Mdspan::rank() == 2 && Mdspan::is_always_strided() &&
           std::is_lvalue_reference_v<typename Mdspan::reference>)
auto view_of(const Mdspan& matrix) {
  return MatrixView<typename Mdspan::element_type>{
      matrix.data_handle(), static_cast<Index>(matrix.extent(0)), static_cast<Index>(matrix.extent(1)),
      static_cast<Index>(matrix.stride(0)), static_cast<Index>(matrix.stride(1))};
}

// Of an Eigen matrix, or of a map, block or transpose of one.
template <class Dense>
  requires requires(Dense dense) { dense.data() + dense.rowStride() + dense.colStride(); }
auto view_of(Dense&& matrix) {
  return MatrixView<std::remove_pointer_t<decltype(matrix.data())>>{
      matrix.data(), matrix.rows(), matrix.cols(), matrix.rowStride(), matrix.colStride()};
}

// A row-major matrix that owns its elements, which start as zeros.
template <class T>
class Matrix {
 public:
  Matrix() = default;
  Matrix(Index rows, Index cols) : rows_(rows), cols_(cols), values_(checked_element_count(rows, cols)) {}

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }
  std::span<T> values() { return values_; }
  std::span<const T> values() const { return values_; }
  T& operator()(Index row, Index col) { return view()(row, col); }
  const T& operator()(Index row, Index col) const { return view()(row, col); }

  MatrixView<T> view() { return row_major(values_.data(), rows_, cols_); }
  MatrixView<const T> view() const { return row_major(values_.data(), rows_, cols_); }
  MatrixView<T> transposed() { return view().transposed(); }
  MatrixView<const T> transposed() const { return view().transposed(); }
  MatrixView<T> block(Index row, Index col, Index height, Index width) {
    return view().block(row, col, height, width);
  }
  MatrixView<const T> block(Index row, Index col, Index height, Index width) const {
    return view().block(row, col, height, width);
  }
  operator MatrixView<T>() { return view(); }
  operator MatrixView<const T>() const { return view(); }

 private:
  Index rows_ = 0;
  Index cols_ = 0;
  std::vector<T> values_;
};

enum class ElementType { f32, bf16 };

// A read-only view of f32 or bf16 elements. Views and matrices of either type convert to it.
class InputView {
 public:
  InputView() = default;

  template <class T>
    requires std::is_same_v<const T, const float> || std::is_same_v<const T, const Bf16>
  InputView(MatrixView<T> view)
      : view_{view.data, view.rows, view.cols, view.row_stride, view.col_stride},
        type_(std::is_same_v<const T, const float> ? ElementType::f32 : ElementType::bf16) {}

  template <class T>
  InputView(const Matrix<T>& matrix) : InputView(matrix.view()) {}

  ElementType type() const { return type_; }
  Index element_bytes() const { return type_ == ElementType::f32 ? 4 : 2; }
  const void* data() const { return view_.data; }
  Index rows() const { return view_.rows; }
  Index cols() const { return view_.cols; }
  Index row_stride() const { return view_.row_stride; }
  Index col_stride() const { return view_.col_stride; }
  bool empty() const { return rows() == 0 || cols() == 0; }

  // Calls `visitor` with the MatrixView<const float> or MatrixView<const Bf16> that this holds.
  template <class Visitor>
  auto visit(Visitor visitor) const {
    return type_ == ElementType::f32 ? visitor(typed<float>()) : visitor(typed<Bf16>());
  }

  InputView transposed() const {
    return visit([](auto view) { return InputView(view.transposed()); });
  }

  InputView block(Index row, Index col, Index height, Index width) const {
    return visit([&](auto view) { return InputView(view.block(row, col, height, width)); });
  }

 private:
  template <class T>
  MatrixView<const T> typed() const {
    return {static_cast<const T*>(data()), rows(), cols(), row_stride(), col_stride()};
  }

  struct {
    const void* data = nullptr;
    Index rows = 0;
    Index cols = 0;
    Index row_stride = 0;
    Index col_stride = 1;
  } view_;
  ElementType type_ = ElementType::f32;
};

}  // namespace xdna_gemm
