#include "backends/cpu/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/microkernel-inl.hpp"
#include "backends/cpu/quick_rounding-inl.hpp"
#include "backends/cpu/thin_kernel-inl.hpp"
#include "src/pack/convert-inl.hpp"
#include "src/runtime/team.hpp"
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

#if XDNA_GEMM_ROUNDS_QUICKLY
template <cpu::PackA quickly, cpu::PackA by_the_rule>
void pack_checked(InputView matrix, Word* packed, Index stride) {
  if (!stays_in_range([&] { quickly(matrix, packed, stride); })) by_the_rule(matrix, packed, stride);
}
#endif

cpu::Kernels bf16_kernels() {
  cpu::Kernels kernels = direct_kernels<RoundedF32, F32Multiplier>();
#if XDNA_GEMM_ROUNDS_QUICKLY
  if (const DefaultFloatEnvironment environment; cpu_raises_flags()) {
    kernels.pack_a = pack_checked<pack_a<QuicklyRoundedF32>, pack_a<RoundedF32>>;
    kernels.pack_b = pack_checked<pack_b<QuicklyRoundedF32>, pack_b<RoundedF32>>;
    kernels.multiply_thin = multiply_thin_checked;
  }
#endif
  kernels.stored_geometry = geometry<Bf16Pairs>;
  kernels.pack_stored = pack_b<Bf16Pairs>;
  kernels.multiply_stored = multiply_strip<WideningMultiplier, SlicePrefetcher>;
  kernels.widen = widen;
  return kernels;
}
#endif

#if HWY_TARGET == HWY_AVX3_ZEN4 && (HWY_TARGETS & HWY_AVX3)  // they would compile to the same code
cpu::Kernels f32_kernels() { return cpu::kernels_for({HWY_AVX3}, Format::f32); }
#else
cpu::Kernels f32_kernels() { return direct_kernels<PlainF32, F32Multiplier>(); }
#endif

}  // namespace

cpu::Kernels make_kernels(Format format) {
  cpu::Kernels kernels = format == Format::f32 ? f32_kernels() : bf16_kernels();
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
