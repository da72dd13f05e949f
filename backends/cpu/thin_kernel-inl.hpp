// A few rows of A times a B that is converted in registers.

// Highway's form of include guard: once for each target.
#if defined(XDNA_GEMM_THIN_KERNEL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef XDNA_GEMM_THIN_KERNEL_INL
#undef XDNA_GEMM_THIN_KERNEL_INL
#else
#define XDNA_GEMM_THIN_KERNEL_INL
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "backends/cpu/microkernel-inl.hpp"
#include "backends/cpu/quick_rounding-inl.hpp"
#include "src/pack/convert-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace xdna_gemm::HWY_NAMESPACE {

// The thin kernel loads a factor for every multiply-add, and has few chains of sums. That matters sooner with
// pairs, which cost less to pack and take longer to add.
template <class Encoding>
constexpr Index max_thin_rows = Encoding::depth_per_word == 2 ? lanes / 4 : std::max<Index>(lanes, 8);

// Adds a square of B, times as many words of `rows` rows of A, to their sums.
template <class Multiplier, Index rows>
HWY_INLINE void add_square(const Word* a, const Words* square, float* stored, Index stride) {
  Floats sums[rows];
  XDNA_GEMM_UNROLL
  for (Index r = 0; r < rows; ++r) sums[r] = hn::Load(floats_tag, stored + r * stride);
  XDNA_GEMM_UNROLL
  for (Index i = 0; i < lanes; ++i) {
    XDNA_GEMM_UNROLL
    for (Index r = 0; r < rows; ++r) {
      const Floats factor = splat(hwy::BitCastScalar<float>(a[i * lanes + r]));
      sums[r] = pinned(Multiplier::add_product(factor, square[i], sums[r]), square[i]);
    }
  }
  XDNA_GEMM_UNROLL
  for (Index r = 0; r < rows; ++r) hn::Store(sums[r], floats_tag, stored + r * stride);
}

template <class Encoding, class Multiplier>
void multiply_thin(const cpu::ThinStep& step) {
  constexpr Index group_rows = std::min<Index>(lanes, has_32_registers ? 8 : 4);  // beside a whole square
  const auto multiply = [a = step.a, panel_words = step.panel_words, rows = step.rows, sums = step.sums,
                         stride = step.sums_stride](Index col, Index word, const Words* square) HWY_ATTR {
    const auto a_of = [&](Index row) { return a + row / lanes * panel_words + word * lanes + row % lanes; };
    Index row = 0;
    for (; max_thin_rows<Encoding> > group_rows / 2 && rows - row > group_rows / 2; row += group_rows)
      add_square<Multiplier, group_rows>(a_of(row), square, sums + row * stride + col, stride);
    for (; rows - row >= 2; row += 2)
      add_square<Multiplier, 2>(a_of(row), square, sums + row * stride + col, stride);
    if (row < rows) add_square<Multiplier, 1>(a_of(row), square, sums + row * stride + col, stride);
  };
  convert<Encoding, Along::lines>(step.b.transposed(), step.b.cols(),
                                  ceil_div(step.b.rows(), Encoding::depth_per_word), multiply);
}

#if XDNA_GEMM_ROUNDS_QUICKLY
#if HWY_TARGET == HWY_AVX2
// For a B of f32 whose columns are contiguous. A whole square would leave no registers for the sums, and
// through memory their one chain is slow. So this transposes four depths at a time, half of it while loading.
template <Index rows, Index panels>
HWY_NOINLINE void add_contiguous_columns(const cpu::ThinStep& step, Index col, Index depth) {
  constexpr Index half = lanes / 2;
  const hn::Half<FloatsTag> half_tag;
  const Index stride = step.b.col_stride();
  const float* const b = static_cast<const float*>(step.b.data()) + col * stride;
  RegisterBlock<F32Multiplier, rows, panels> block{step.a};
  const auto stored = [&](Index row, Index offset) {
    return step.sums + row * step.sums_stride + col + offset;
  };
  block.for_each([&](Floats& sum, Index row, Index offset)
                     HWY_ATTR { sum = hn::Load(floats_tag, stored(row, offset)); });
  for (Index k = 0; k < depth; k += half, block.a += half * lanes) {
    XDNA_GEMM_UNROLL
    for (Index p = 0; p < panels; ++p) {
      Words terms[half];
      const float* from = stepped(b + k, p * lanes * stride);
      XDNA_GEMM_UNROLL
      for (Index i = 0; i < half; ++i) {
        if (i > 0) from = stepped(from, stride);
        terms[i] = QuicklyRoundedF32::round(
            hn::Combine(floats_tag, hn::LoadU(half_tag, from + half * stride), hn::LoadU(half_tag, from)));
      }
      transpose_within_blocks(terms);
      XDNA_GEMM_UNROLL
      for (Index i = 0; i < half; ++i) {
        XDNA_GEMM_UNROLL
        for (Index r = 0; r < rows; ++r) {
          const Floats factor = splat(hwy::BitCastScalar<float>(block.a[i * lanes + r]));
          block.sums[r][p] =
              pinned(F32Multiplier::add_product(factor, terms[i], block.sums[r][p]), factor, terms[i]);
        }
      }
    }
  }
  block.for_each([&](Floats sum, Index row, Index offset)
                     HWY_ATTR { hn::Store(sum, floats_tag, stored(row, offset)); });
}

template <Index rows = lanes>
void multiply_thin_quickly(const cpu::ThinStep& step) {
  if constexpr (rows > 1) {
    constexpr Index fewer = rows > 2 ? rows - 2 : 1;
    if (step.rows <= fewer) return multiply_thin_quickly<fewer>(step);
  }
  constexpr Index panels = rows <= 2 ? 2 : 1;  // for enough chains
  const bool suits = step.b.row_stride() == 1 && step.b.type() == ElementType::f32;
  const Index depth = step.b.rows() / lanes * lanes;
  const Index cols = suits ? step.b.cols() / (panels * lanes) * (panels * lanes) : 0;
  for (Index col = 0; col < cols; col += panels * lanes)
    add_contiguous_columns<rows, panels>(step, col, depth);

  const auto add_edge = [&](Index k, Index col, Index width) {
    if (k == step.b.rows() || width == 0) return;
    multiply_thin<QuicklyRoundedF32, F32Multiplier>({step.a + k * lanes, step.panel_words, step.rows,
                                                     step.b.block(k, col, step.b.rows() - k, width),
                                                     step.sums + col, step.sums_stride});
  };
  add_edge(depth, 0, cols);
  add_edge(0, cols, step.b.cols() - cols);
}
#else
inline void multiply_thin_quickly(const cpu::ThinStep& step) {
  multiply_thin<QuicklyRoundedF32, F32Multiplier>(step);
}
#endif

inline void multiply_thin_checked(const cpu::ThinStep& step) {
  std::copy_n(step.sums, step.rows * step.sums_stride, step.spare_sums);
  if (stays_in_range([&] { multiply_thin_quickly(step); })) return;
  std::copy_n(step.spare_sums, step.rows * step.sums_stride, step.sums);
  multiply_thin<RoundedF32, F32Multiplier>(step);
}
#endif

}  // namespace xdna_gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
