// Spreading a matrix's rows or columns over threads, in ways that leave every sum's order alone.
#pragma once

#include <algorithm>
#include <atomic>
#include <span>

#include "common.hpp"
#include "xdna_gemm/parallel.hpp"

namespace finetune {

// Calls body(i) for each i below `count`. An exception reaches the caller once all threads are done.
template <class Body>
void parallel_for(Index count, int threads, const Body& body) {
  xdna_gemm::parallel_for(count, threads, [&](Index begin, Index end, int /*thread*/) {
    for (Index i = begin; i < end; ++i) body(i);
  });
}

// For tasks of unequal lengths: calls body(i, worker) in the order of i, on whichever thread is free.
// `worker` is below `threads`, and no two calls have the same one at once.
template <class Body>
void deal_tasks(Index count, int threads, const Body& body) {
  std::atomic<Index> next = 0;
  parallel_for(std::min<Index>(count, threads), threads, [&](Index worker) {
    for (Index i = next++; i < count; i = next++) body(i, worker);
  });
}

// Of a view whose rows are contiguous.
template <class T>
std::span<T> row_of(MatrixView<T> matrix, Index row) {
  return {&matrix(row, 0), static_cast<std::size_t>(matrix.cols)};
}

// For sums down the rows: calls body(row, band) for every row in turn, with each band of columns on one
// thread. band(values) is the part of a row that lies in the band.
template <class Body>
void for_column_bands(Index rows, Index cols, int threads, const Body& body) {
  constexpr Index cache_line_floats = 16;
  const Index width = xdna_gemm::round_up(xdna_gemm::ceil_div(cols, threads), cache_line_floats);
  parallel_for(xdna_gemm::ceil_div(cols, width), threads, [&](Index index) {
    const auto band = [&](auto values) {
      return values.subspan(index * width, std::min(width, cols - index * width));
    };
    for (Index row = 0; row < rows; ++row) body(row, band);
  });
}

template <class T>
MatrixView<T> rows_of(MatrixView<T> matrix, Stretch rows) {
  return matrix.block(rows.begin, 0, rows.size(), matrix.cols);
}

template <class T>
MatrixView<T> columns_of(MatrixView<T> matrix, Stretch columns) {
  return matrix.block(0, columns.begin, matrix.rows, columns.size());
}

}  // namespace finetune
