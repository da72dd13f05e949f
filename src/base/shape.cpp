#include "xdna_gemm/shape.hpp"

#include <charconv>

#include "support/fail.hpp"
#include "xdna_gemm/matrix.hpp"

namespace xdna_gemm {

std::size_t checked_element_count(Index rows, Index cols) {
  if (rows < 0 || cols < 0) {
    fail(ErrorCode::invalid_argument, "a matrix cannot be {}x{}: sizes start at 0", rows, cols);
  }
  if (rows > max_dimension || cols > max_dimension || rows * cols > max_matrix_elements) {
    fail(ErrorCode::invalid_argument,
         "a {}x{} matrix is too large: the limits are {} a side and {} elements; split the work", rows, cols,
         max_dimension, max_matrix_elements);
  }
  return static_cast<std::size_t>(rows * cols);
}

void check_element_count(std::size_t count, Index rows, Index cols) {
  if (count == checked_element_count(rows, cols)) return;
  fail(ErrorCode::invalid_argument, "a span of {} values is no {}x{} matrix: give one of {}", count, rows,
       cols, rows * cols);
}

void check_shape(const Shape& shape) {
  checked_element_count(shape.m, shape.k);
  checked_element_count(shape.k, shape.n);
  checked_element_count(shape.m, shape.n);
}

Shape parse_shape(std::string_view text) {
  Shape shape;
  const char* next = text.data();
  const char* const end = next + text.size();
  for (Index* size : {&shape.m, &shape.k, &shape.n}) {
    const auto [stop, error] = std::from_chars(next, end, *size);
    if (error == std::errc::result_out_of_range) {
      fail(ErrorCode::invalid_argument, "a size in '{}' is too large: the limit is {}", text, max_dimension);
    }
    const bool last = size == &shape.n;
    const bool well_ended = last ? stop == end : stop != end && (*stop == 'x' || *stop == 'X');
    if (error != std::errc{} || !well_ended) {
      fail(ErrorCode::invalid_argument, "'{}' is not a shape: write MxKxN, such as 256x768x2304", text);
    }
    if (!last) next = stop + 1;
  }
  check_shape(shape);
  return shape;
}

std::string to_string(const Shape& shape) { return fmt::format("{}x{}x{}", shape.m, shape.k, shape.n); }

}  // namespace xdna_gemm
