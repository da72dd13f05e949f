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
constexpr Index tile_sums = HWY_ARCH_ARM_A64 || lanes == 16 ? 24 : 12;

template <Index value>
using Constant = std::integral_constant<Index, value>;

// Calls body(first, size) to cover [first, end) with pieces of `most`, and then with smaller ones. The size
// is a constant.
template <Index most, class Body>
HWY_INLINE void for_pieces(Index first, Index end, const Body& body) {
  for (; first + most <= end; first += most) body(first, Constant<most>());
  if constexpr (most > 1) for_pieces<std::min<Index>(most - 1, 4)>(first, end, body);
}

// Once for each cache line of a tile's row.
HWY_INLINE void fetch(const float* row, Index vector, Index ahead) {
  if (vector * lanes % line_floats == 0) prefetch(row + vector * lanes, ahead);
}

// The tile of c that has its corner at `row` and `col`. `place` says how much of each vector there is.
template <Index rows, Index vectors, bool adds, bool fetches, class Place>
HWY_NOINLINE void multiply_tile(const In& a, const In& b, const Out& c, Ahead ahead, Index row, Index col,
                                Place place) {
  const In factors{&a(row, 0), rows, a.cols, a.row_stride, a.col_stride};
  const In terms{b.data + col, a.cols, vectors * lanes, b.row_stride};
  const Out tile{&c(row, 0) + col, rows, terms.cols, c.row_stride};
  Floats sums[rows][vectors];
  XDNA_GEMM_UNROLL
  for (Index i = 0; i < rows; ++i) {
    XDNA_GEMM_UNROLL
    for (Index j = 0; j < vectors; ++j) sums[i][j] = adds ? place[&tile(i, j * lanes)] : splat(0);
  }
  for (Index k = 0; k < terms.rows; ++k) {
    Floats line[vectors];
    XDNA_GEMM_UNROLL
    for (Index j = 0; j < vectors; ++j) {
      line[j] = place[&terms(k, j * lanes)];
      if constexpr (fetches) fetch(&terms(k, 0), j, ahead.b);
    }
    XDNA_GEMM_UNROLL
    for (Index i = 0; i < rows; ++i) {
      const Floats factor = splat(factors(i, k));
      XDNA_GEMM_UNROLL
      for (Index j = 0; j < vectors; ++j) sums[i][j] = hn::MulAdd(factor, line[j], sums[i][j]);
    }
  }
  XDNA_GEMM_UNROLL
  for (Index i = 0; i < rows; ++i) {
    XDNA_GEMM_UNROLL
    for (Index j = 0; j < vectors; ++j) {
      place.store(&tile(i, j * lanes), sums[i][j]);
      // Before the store, this could evict the line that is in hand.
      if constexpr (fetches) fetch(&tile(i, 0), j, ahead.c);
    }
  }
}

// A strip of b stays in the cache for all the tiles below it.
template <Index most_vectors, bool adds>
void multiply_strips(const In& a, const In& b, const Out& c, Ahead ahead) {
  const auto strip = [&](Index first, auto vectors, auto place) HWY_ATTR {
    for_pieces<std::min<Index>(tile_sums / vectors, 8)>(0, c.rows, [&](Index row, auto rows) HWY_ATTR {
      // Only full tiles are worth compiling twice.
      constexpr bool is_full = rows * vectors == tile_sums;
      if (ahead.b == 0 && ahead.c == 0)
        return multiply_tile<rows, vectors, adds, !is_full>(a, b, c, ahead, row, first * lanes, place);
      multiply_tile<rows, vectors, adds, true>(a, b, c, ahead, row, first * lanes, place);
    });
  };
  const Index whole = c.cols / lanes;
  for_pieces<most_vectors>(0, whole,
                           [&](Index first, auto vectors) HWY_ATTR { strip(first, vectors, Whole{0}); });
  if (c.cols % lanes != 0) strip(whole, Constant<1>(), Tail{0, c.cols % lanes});
}

// Tiles have 6 rows, unless a few long rows fit those of three vectors better, as an adapter's rank does.
template <bool adds>
void product(const In& a, const In& b, const Out& c, Ahead ahead) {
  if (c.rows % 6 != 0 && c.rows % (tile_sums / 3) == 0 && c.cols > 8 * c.rows)
    return multiply_strips<3, adds>(a, b, c, ahead);
  multiply_strips<tile_sums / 6, adds>(a, b, c, ahead);
}

void multiply(const In& a, const In& b, const Out& c, Ahead ahead) { product<false>(a, b, c, ahead); }
void multiply_add(const In& a, const In& b, const Out& c, Ahead ahead) { product<true>(a, b, c, ahead); }

// Leaves the total of each vector's lanes in the first few vectors, in order. Every total is the same tree of
// neighbours, wherever its vector stood.
template <Index count, Index width = lanes>
HWY_INLINE void add_up_lanes(Floats* vectors) {
  if constexpr (width > 1) {
    XDNA_GEMM_UNROLL
    for (Index i = 0; i < count; i += 2) {
      const Floats second = vectors[std::min(i + 1, count - 1)];
      vectors[i / 2] =
          hn::Add(hn::ConcatEven(tag, second, vectors[i]), hn::ConcatOdd(tag, second, vectors[i]));
    }
    add_up_lanes<(count + 1) / 2, width / 2>(vectors);
  }
}

template <Index rows, Index cols>
HWY_NOINLINE void add_dots_tile(const In& a, const In& b, const Out& c, Index ahead, Index row, Index col) {
  Floats sums[rows * cols];
  XDNA_GEMM_UNROLL
  for (Floats& sum : sums) sum = splat(0);
  for_each(0, a.cols, [&](auto k) HWY_ATTR {
    Floats factors[rows];
    XDNA_GEMM_UNROLL
    for (Index i = 0; i < rows; ++i) {
      factors[i] = k[&a(row + i, 0)];
      prefetch(&a(row + i, 0) + k.at, ahead);
    }
    XDNA_GEMM_UNROLL
    for (Index j = 0; j < cols; ++j) {
      const Floats terms = k[&b(col + j, 0)];
      XDNA_GEMM_UNROLL
      for (Index i = 0; i < rows; ++i) sums[i * cols + j] = hn::MulAdd(factors[i], terms, sums[i * cols + j]);
    }
  });
  add_up_lanes<rows * cols>(sums);
  HWY_ALIGN float totals[rows * cols + lanes];
  XDNA_GEMM_UNROLL
  for (Index i = 0; i * lanes < rows * cols; ++i) hn::Store(sums[i], tag, totals + i * lanes);
  XDNA_GEMM_UNROLL
  for (Index i = 0; i < rows; ++i) {
    float* const line = &c(row + i, 0) + col;
    XDNA_GEMM_UNROLL
    for (Index j = 0; j < cols; ++j) line[j] += totals[i * cols + j];
  }
}

void add_dots(const In& a, const In& b, const Out& c, Index ahead) {
  for_pieces<tile_sums / 3>(0, c.cols, [&](Index col, auto cols) HWY_ATTR {
    for_pieces<3>(0, c.rows, [&](Index row, auto rows) HWY_ATTR {
      add_dots_tile<rows, cols>(a, b, c, ahead, row, col);
    });
  });
}

void copy(In from, Out to, float factor) {
  constexpr Index rows_ahead = 12;
  for (Index row = 0; row < from.rows; ++row) {
    for_each(0, from.cols, [&](auto i) HWY_ATTR {
      i.store(&to(row, 0), hn::Mul(i[&from(row, 0)], splat(factor)));
      if (row + rows_ahead >= from.rows) return;
      prefetch(&from(row + rows_ahead, 0), i.at);
      prefetch(&to(row + rows_ahead, 0), i.at);
    });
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
HWY_EXPORT(add_dots);
HWY_EXPORT(copy);
HWY_EXPORT(transpose);
HWY_EXPORT(raise_peaks);
HWY_EXPORT(exponentiate);
HWY_EXPORT(softmax_backward);

Index vector_floats() { return HWY_DYNAMIC_DISPATCH(vector_floats)(); }
void multiply(const In& a, const In& b, const Out& c, Ahead ahead) {
  HWY_DYNAMIC_DISPATCH(multiply)(a, b, c, ahead);
}
void multiply_add(const In& a, const In& b, const Out& c, Ahead ahead) {
  HWY_DYNAMIC_DISPATCH(multiply_add)(a, b, c, ahead);
}
void add_dots(const In& a, const In& b, const Out& c, Index ahead) {
  HWY_DYNAMIC_DISPATCH(add_dots)(a, b, c, ahead);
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
