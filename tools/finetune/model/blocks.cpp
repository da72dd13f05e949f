#include "model/blocks.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "model/blocks.cpp"
#include <hwy/foreach_target.h>

#include <algorithm>

#include "model/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace finetune::blocks::HWY_NAMESPACE {

using namespace finetune::HWY_NAMESPACE;

// A tile's sums stay in registers, and leave a few for the operands.
constexpr bool has_32_registers = HWY_ARCH_ARM_A64 || lanes == 16;
constexpr Index tile_sums = has_32_registers ? 24 : 12;
constexpr Index tile_vectors = has_32_registers ? 4 : 2;
constexpr Index max_tile_rows = 8;

template <Index value>
using Constant = std::integral_constant<Index, value>;

// Calls body(first, size) to cover [first, end) with pieces of `most` and then smaller ones, down to powers
// of two. The size is a constant.
template <Index most, class Body>
HWY_INLINE void for_pieces(Index first, Index end, const Body& body) {
  for (; first + most <= end; first += most) body(first, Constant<most>());
  if constexpr (most > 1) for_pieces<(most > 4 ? 4 : most - 1)>(first, end, body);
}

// The tile of c whose corner is at `row` and `col`. `place` says how much of a vector to touch.
template <Index rows, Index vectors, bool adds, class Place>
HWY_NOINLINE void multiply_tile(const In& a, const In& b, const Out& c, Index row, Index col, Place place) {
  place.at = 0;
  Floats sums[rows][vectors];
  const float* old = c.data + row * c.row_stride + col;
  XDNA_GEMM_UNROLL
  for (Index i = 0; i < rows; ++i) {
    XDNA_GEMM_UNROLL
    for (Index j = 0; j < vectors; ++j) sums[i][j] = adds ? place[old + j * lanes] : splat(0);
    old += c.row_stride;
  }
  const float* const a_rows = a.data + row * a.row_stride;
  for (Index k = 0; k < a.cols; ++k) {
    Floats terms[vectors];
    XDNA_GEMM_UNROLL
    for (Index j = 0; j < vectors; ++j) terms[j] = place[b.data + k * b.row_stride + col + j * lanes];
    XDNA_GEMM_UNROLL
    for (Index i = 0; i < rows; ++i) {
      const Floats factor = splat(a_rows[i * a.row_stride + k * a.col_stride]);
      XDNA_GEMM_UNROLL
      for (Index j = 0; j < vectors; ++j) sums[i][j] = hn::MulAdd(factor, terms[j], sums[i][j]);
    }
  }
  const Index c_stride = c.row_stride;
  float* line = c.data + row * c_stride + col;
  XDNA_GEMM_UNROLL
  for (Index i = 0; i < rows; ++i) {
    XDNA_GEMM_UNROLL
    for (Index j = 0; j < vectors; ++j) place.store(line + j * lanes, sums[i][j]);
    line += c_stride;
  }
}

template <Index vectors, bool adds, class Place>
HWY_INLINE void multiply_strip(const In& a, const In& b, const Out& c, Place place, Lookahead& ahead) {
  for_pieces<std::min(tile_sums / vectors, max_tile_rows)>(0, c.rows, [&](Index row, auto rows) HWY_ATTR {
    ahead.advance(rows * vectors * lanes * a.cols);
    multiply_tile<rows, vectors, adds>(a, b, c, row, place.at, place);
  });
}

template <bool adds>
void product(const In& a, const In& b, const Out& c, Lookahead& ahead) {
  const Index whole = c.cols / lanes;
  const auto strip = [&](Index first, auto vectors)
                         HWY_ATTR { multiply_strip<vectors, adds>(a, b, c, Whole{first * lanes}, ahead); };
  // With one vector fewer, a tile has 8 rows: the usual rank.
  if (has_32_registers && c.rows % 6 != 0 && c.rows <= 16 && c.rows % 8 == 0) {
    for_pieces<tile_vectors - 1>(0, whole, strip);
  } else {
    for_pieces<tile_vectors>(0, whole, strip);
  }
  if (c.cols % lanes != 0) multiply_strip<1, adds>(a, b, c, Tail{whole * lanes, c.cols % lanes}, ahead);
}

void multiply(const In& a, const In& b, const Out& c, Lookahead& ahead) { product<false>(a, b, c, ahead); }
void multiply_add(const In& a, const In& b, const Out& c, Lookahead& ahead) { product<true>(a, b, c, ahead); }

template <Index rows, Index cols>
HWY_NOINLINE void multiply_transposed_tile(const In& a, const In& b, const Out& c, Index row, Index col) {
  Floats sums[rows][cols];
  XDNA_GEMM_UNROLL
  for (Index i = 0; i < rows * cols; ++i) sums[i / cols][i % cols] = splat(0);
  for_each(0, a.cols, [&](auto k) HWY_ATTR {
    Floats factors[rows];
    XDNA_GEMM_UNROLL
    for (Index i = 0; i < rows; ++i) factors[i] = k[a.data + (row + i) * a.row_stride];
    XDNA_GEMM_UNROLL
    for (Index j = 0; j < cols; ++j) {
      const Floats terms = k[b.data + (col + j) * b.row_stride];
      XDNA_GEMM_UNROLL
      for (Index i = 0; i < rows; ++i) sums[i][j] = hn::MulAdd(factors[i], terms, sums[i][j]);
    }
  });
  XDNA_GEMM_UNROLL
  for (Index i = 0; i < rows * cols; ++i)
    c(row + i / cols, col + i % cols) = hn::ReduceSum(tag, sums[i / cols][i % cols]);
}

void multiply_transposed(const In& a, const In& b, const Out& c, Lookahead& ahead) {
  for_pieces<tile_sums / 3>(0, c.cols, [&](Index col, auto cols) HWY_ATTR {
    for_pieces<3>(0, c.rows, [&](Index row, auto rows) HWY_ATTR {
      ahead.advance(rows * cols * a.cols);
      multiply_transposed_tile<rows, cols>(a, b, c, row, col);
    });
  });
}

void copy(In from, Out to, float factor) {
  for (Index row = 0; row < from.rows; ++row) {
    for_each(0, from.cols,
             [&](auto i) HWY_ATTR { i.store(&to(row, 0), hn::Mul(i[&from(row, 0)], splat(factor))); });
  }
}

// A square of vectors is transposed by as many perfect shuffles as its side has halvings.
void transpose(In from, Out to) {
  for (Index row = 0; row < from.rows; row += lanes) {
    const Tail height{row, std::min(lanes, from.rows - row)};
    for (Index col = 0; col < from.cols; col += lanes) {
      const Tail width{col, std::min(lanes, from.cols - col)};
      Floats square[lanes];
      XDNA_GEMM_UNROLL
      for (Index i = 0; i < lanes; ++i) square[i] = i < height.count ? width[&from(row + i, 0)] : splat(0);
      XDNA_GEMM_UNROLL
      for (Index side = 1; side < lanes; side *= 2) {
        Floats shuffled[lanes];
        XDNA_GEMM_UNROLL
        for (Index i = 0; i < lanes / 2; ++i) {
          shuffled[2 * i] = hn::InterleaveWholeLower(tag, square[i], square[i + lanes / 2]);
          shuffled[2 * i + 1] = hn::InterleaveWholeUpper(tag, square[i], square[i + lanes / 2]);
        }
        XDNA_GEMM_UNROLL
        for (Index i = 0; i < lanes; ++i) square[i] = shuffled[i];
      }
      XDNA_GEMM_UNROLL
      for (Index i = 0; i < lanes; ++i) {
        if (i < width.count) height.store(&to(col + i, 0), square[i]);
      }
    }
  }
}

void keep_band(Out scores, Stretch band, Index step) {
  const auto hide = [&](Index row, Index begin, Index end) HWY_ATTR {
    for_each(std::max<Index>(begin, 0), std::min(end, scores.cols),
             [&](auto i) HWY_ATTR { i.store(&scores(row, 0), hn::Neg(hn::Inf(tag))); });
  };
  for (Index row = 0; row < scores.rows; ++row) {
    hide(row, 0, band.begin + row * step);
    hide(row, band.end + row * step, scores.cols);
  }
}

void raise_peaks(In scores, std::span<float> peaks) {
  for_each(0, scores.cols, [&](auto i) HWY_ATTR {
    Floats peak = i[peaks];
    for (Index row = 0; row < scores.rows; ++row) peak = hn::Max(peak, i[&scores(row, 0)]);
    i.store(peaks, peak);
  });
}

void exponentiate(Out scores, std::span<const float> peaks, std::span<float> totals) {
  for_each(0, scores.cols, [&](auto i) HWY_ATTR {
    const Floats peak = i[peaks];
    Floats total = i[totals];
    for (Index row = 0; row < scores.rows; ++row) {
      const Floats power = exp_of_negative(hn::Sub(i[&scores(row, 0)], peak));
      i.store(&scores(row, 0), power);
      total = hn::Add(total, power);
    }
    i.store(totals, total);
  });
}

void softmax_backward(Out scores, std::span<const float> log_totals, std::span<const float> expected,
                      Out gradient) {
  for_each(0, scores.cols, [&](auto i) HWY_ATTR {
    const Floats log_total = i[log_totals];
    const Floats mean = i[expected];
    for (Index row = 0; row < scores.rows; ++row) {
      const Floats probability = exp_of_negative(hn::Sub(i[&scores(row, 0)], log_total));
      i.store(&scores(row, 0), probability);
      i.store(&gradient(row, 0), hn::Mul(probability, hn::Sub(i[&gradient(row, 0)], mean)));
    }
  });
}

Index vector_floats() { return lanes; }

}  // namespace finetune::blocks::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace finetune::blocks {

HWY_EXPORT(vector_floats);
HWY_EXPORT(multiply);
HWY_EXPORT(multiply_add);
HWY_EXPORT(keep_band);
HWY_EXPORT(multiply_transposed);
HWY_EXPORT(copy);
HWY_EXPORT(transpose);
HWY_EXPORT(raise_peaks);
HWY_EXPORT(exponentiate);
HWY_EXPORT(softmax_backward);

Index vector_floats() { return HWY_DYNAMIC_DISPATCH(vector_floats)(); }
void multiply(const In& a, const In& b, const Out& c, Lookahead& ahead) {
  HWY_DYNAMIC_DISPATCH(multiply)(a, b, c, ahead);
}
void multiply_add(const In& a, const In& b, const Out& c, Lookahead& ahead) {
  HWY_DYNAMIC_DISPATCH(multiply_add)(a, b, c, ahead);
}
void multiply_transposed(const In& a, const In& b, const Out& c, Lookahead& ahead) {
  HWY_DYNAMIC_DISPATCH(multiply_transposed)(a, b, c, ahead);
}
void copy(In from, Out to, float factor) { HWY_DYNAMIC_DISPATCH(copy)(from, to, factor); }
void transpose(In from, Out to) { HWY_DYNAMIC_DISPATCH(transpose)(from, to); }
void keep_band(Out scores, Stretch band, Index step) { HWY_DYNAMIC_DISPATCH(keep_band)(scores, band, step); }
void raise_peaks(In scores, std::span<float> peaks) { HWY_DYNAMIC_DISPATCH(raise_peaks)(scores, peaks); }
void exponentiate(Out scores, std::span<const float> peaks, std::span<float> totals) {
  HWY_DYNAMIC_DISPATCH(exponentiate)(scores, peaks, totals);
}
void softmax_backward(Out scores, std::span<const float> log_totals, std::span<const float> expected,
                      Out gradient) {
  HWY_DYNAMIC_DISPATCH(softmax_backward)(scores, log_totals, expected, gradient);
}

}  // namespace finetune::blocks
#endif
