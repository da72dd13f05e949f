#include "backends/exact/accumulate.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/exact/accumulate.cpp"
#include <hwy/foreach_target.h>

#include "backends/exact/rules-inl.hpp"
#include "src/pack/convert-inl.hpp"
#include "src/simd/dispatch.hpp"

HWY_BEFORE_NAMESPACE();
namespace xdna_gemm::HWY_NAMESPACE {
namespace {

using exact::piece;

constexpr Index band_rows = 16;
constexpr Index band_cols = 2 * lanes;

HWY_INLINE Split offset(Split from, Index line, Index depth) {
  const Index words = line / lanes * split_panel_words + depth * lanes + line % lanes;
  return {from.values + words, from.codes + words};
}

HWY_INLINE void store_codes(Codes codes, Word* to) {
  hn::Store(hn::BitCast(words_tag, codes), words_tag, to);
}

// Each code of A fills both halves of its word.
template <class Rule>
void prepare_a(InputView a, Index depth, Split to) {
  convert_to_panels<RoundedF32>(a, a.rows(), depth, to.values, split_panel_words);
  for (Index row = 0; row < a.rows(); row += lanes) {
    for (Index k = 0; k < depth; k += Rule::depth) {
      const Split at = offset(to, row, k);
      Rule::split(at);
      for (Word* codes = at.codes; codes < at.codes + Rule::code_depth * lanes; codes += lanes)
        store_codes(hn::Sub(joined(load(codes), load(codes)), hn::Set(codes_tag, 127)), codes);
    }
  }
}

// The codes of each odd panel of B move into the upper halves of the one before it.
template <class Rule>
void prepare_b(InputView b, Index depth, Split to) {
  convert_to_panels<RoundedF32>(b.transposed(), round_up(b.cols(), band_cols), depth, to.values,
                                split_panel_words);
  for (Index col = 0; col < b.cols(); col += band_cols) {
    for (Index k = 0; k < depth; k += Rule::depth) {
      const Split low = offset(to, col, k);
      const Split high = offset(to, col + lanes, k);
      Rule::split(low);
      Rule::split(high);
      for (Index i = 0; i < Rule::code_depth * lanes; i += lanes)
        store_codes(joined(load(low.codes + i), load(high.codes + i)), low.codes + i);
    }
  }
}

HWY_INLINE void scale_row(const float* from, float* to, Index cols, float factor) {
  for (Index col = 0; col < cols; col += lanes) {
    const auto left = static_cast<std::size_t>(cols - col);
    hn::StoreN(hn::Mul(hn::LoadN(floats_tag, from + col, left), splat(factor)), floats_tag, to + col, left);
  }
}

// Returns false, and leaves the sums alone, if they need the scalar model.
template <class Rule>
HWY_NOINLINE bool accumulate_band(Split a, Split b, Index depth, MatrixView<float> sums) {
  HWY_ALIGN float band[band_rows][band_cols] = {};
  for (Index row = 0; row < sums.rows; ++row) scale_row(&sums(row, 0), band[row], sums.cols, sum_lift);
  Codes largest = hn::Zero(codes_tag);
  // Rows are the inner loop, as one row's instructions form a long chain.
  for (Index k = 0; k < depth; k += Rule::depth) {
    for (std::size_t row = 0; row < static_cast<std::size_t>(sums.rows); ++row) {
      largest =
          hn::Max(largest, Rule::run(offset(a, static_cast<Index>(row), k), offset(b, 0, k), band[row]));
    }
  }
  if (hn::ReduceMax(codes_tag, largest) >= first_unsafe_code) return false;
  for (Index row = 0; row < sums.rows; ++row) scale_row(band[row], &sums(row, 0), sums.cols, 1 / sum_lift);
  return true;
}

template <Arithmetic arithmetic, class Rule>
void accumulate_piece(InputView a, InputView b, MatrixView<float> sums, Word* scratch) {
  const Index depth = round_up(a.cols(), Rule::depth);
  const Split a_split{scratch, scratch + piece.m * piece.k};
  const Split b_split{scratch + 2 * piece.m * piece.k, scratch + (2 * piece.m + piece.n) * piece.k};
  prepare_a<Rule>(a, depth, a_split);
  prepare_b<Rule>(b, depth, b_split);
  for (Index col = 0; col < sums.cols; col += band_cols) {
    for (Index row = 0; row < sums.rows; row += band_rows) {
      const MatrixView<float> band =
          sums.block(row, col, std::min(band_rows, sums.rows - row), std::min(band_cols, sums.cols - col));
      if (accumulate_band<Rule>(offset(a_split, row, 0), offset(b_split, col, 0), depth, band)) continue;
      for (Index i = 0; i < band.rows; ++i) {
        for (Index j = 0; j < band.cols; ++j)
          band(i, j) = model_element(arithmetic, a, b, row + i, col + j, band(i, j));
      }
    }
  }
}

template <Arithmetic arithmetic, class Rule>
void accumulate(InputView a, InputView b, MatrixView<float> sums, Buffer& scratch) {
  for (Index row = 0; row < sums.rows; row += piece.m) {
    for (Index col = 0; col < sums.cols; col += piece.n) {
      for (Index k = 0; k < a.cols(); k += piece.k) {
        const Shape size{std::min(piece.m, sums.rows - row), std::min(piece.k, a.cols() - k),
                         std::min(piece.n, sums.cols - col)};
        accumulate_piece<arithmetic, Rule>(a.block(row, k, size.m, size.k), b.block(k, col, size.k, size.n),
                                           sums.block(row, col, size.m, size.n), scratch.data<Word>());
      }
    }
  }
}

}  // namespace

exact::Accumulate choose_accumulate(Arithmetic arithmetic) {
  using enum Arithmetic;
  switch (arithmetic) {
    case npu1_bf16:
      return accumulate<npu1_bf16, Bf16Rule<group_size>>;
    case npu2_bf16:
      return accumulate<npu2_bf16, Bf16Rule<1>>;
    case npu2_bfp16:
      return accumulate<npu2_bfp16, Bfp16Rule<Rounding::ties_to_even>>;
    case npu2_bfp16_floor:
      return accumulate<npu2_bfp16_floor, Bfp16Rule<Rounding::floor>>;
  }
  return nullptr;
}

}  // namespace xdna_gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace xdna_gemm {

HWY_EXPORT(choose_accumulate);

exact::Accumulate exact::accumulate_for(CpuTarget target, Arithmetic arithmetic) {
  return XDNA_GEMM_FOR_TARGET(choose_accumulate, target)(arithmetic);
}

}  // namespace xdna_gemm
#endif
