#include "backends/cpu/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/microkernel-inl.hpp"
#include "src/pack/convert-inl.hpp"
#include "src/simd/dispatch.hpp"

HWY_BEFORE_NAMESPACE();
namespace xdna_gemm::HWY_NAMESPACE {
namespace {

template <class Encoding>
constexpr cpu::Geometry geometry{tile_rows, tile_panels* lanes, lanes, Encoding::depth_per_word};

template <class Encoding>
void pack_a(InputView a, Word* tiles, Index tile_words) {
  const auto store = [=, rows = a.rows()](Index first_row, Index word, const Words* square) HWY_ATTR {
    Index row = lanes % tile_rows == 0 ? 0 : first_row % tile_rows;  // in its tile
    Word* to = tiles + first_row / tile_rows * tile_words + word / chunk_words * (tile_rows * chunk_words) +
               word % chunk_words;
    XDNA_GEMM_UNROLL
    for (Index i = 0; i < lanes; ++i) {
      if (HWY_UNLIKELY(first_row + i >= rows)) return;
      if (row == tile_rows) {
        row = 0;
        to += tile_words;
      }
      hn::Store(square[i], words_tag, to + row++ * chunk_words);
    }
  };
  convert<Encoding, Along::depth>(a, a.rows(), geometry<Encoding>.padded_words(a.cols()), store);
}

template <class Encoding>
void pack_b(InputView b, Word* panels, Index panel_words) {
  convert_to_panels<Encoding>(b.transposed(), b.cols(), geometry<Encoding>.padded_words(b.rows()), panels,
                              panel_words);
}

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
    for (; row < rows; row += 2)
      add_square<Multiplier, 2>(a_of(row), square, sums + row * stride + col, stride);
  };
  convert<Encoding, Along::lines>(step.b.transposed(), step.b.cols(), geometry<Encoding>.words(step.b.rows()),
                                  multiply);
}

// For an encoding that the multiplier reads as it is stored.
template <class Encoding, class Multiplier>
cpu::Kernels direct_kernels() {
  return {
      .geometry = geometry<Encoding>,
      .pack_a = pack_a<Encoding>,
      .pack_b = pack_b<Encoding>,
      .multiply = multiply_strip<Multiplier, WalkPrefetcher<Multiplier>>,
      .stored_geometry = geometry<Encoding>,
      .pack_stored = pack_b<Encoding>,
      .multiply_stored = multiply_strip<Multiplier, SlicePrefetcher>,
      .multiply_thin = multiply_thin<Encoding, Multiplier>,
      .max_thin_rows = max_thin_rows<Encoding>,
  };
}

#if XDNA_GEMM_MULTIPLIES_PAIRS
cpu::Kernels bf16_kernels() { return direct_kernels<Bf16Pairs, PairMultiplier>(); }
#else
void widen(const Word* pairs, Index pair_words, Word* panel) {
  for (Index word = 0; word < pair_words; ++word) {
    for (const Index half : {0, 1}) {
      hn::Store(WideningMultiplier::load_b(pairs + word * lanes, half), words_tag,
                panel + (2 * word + half) * lanes);
    }
  }
}

cpu::Kernels bf16_kernels() {
  cpu::Kernels kernels = direct_kernels<RoundedF32, F32Multiplier>();
  kernels.stored_geometry = geometry<Bf16Pairs>;
  kernels.pack_stored = pack_b<Bf16Pairs>;
  kernels.multiply_stored = multiply_strip<WideningMultiplier, SlicePrefetcher>;
  kernels.widen = widen;
  return kernels;
}
#endif

}  // namespace

cpu::Kernels make_kernels(Format format) {
  cpu::Kernels kernels = format == Format::f32 ? direct_kernels<PlainF32, F32Multiplier>() : bf16_kernels();
  if (format == Format::bfp16) kernels.max_thin_rows = 0;  // it is quantised once it is packed
  return kernels;
}

}  // namespace xdna_gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace xdna_gemm {

HWY_EXPORT(make_kernels);

cpu::Kernels cpu::kernels_for(CpuTarget target, Format format) {
  return XDNA_GEMM_FOR_TARGET(make_kernels, target)(format);
}

}  // namespace xdna_gemm
#endif
