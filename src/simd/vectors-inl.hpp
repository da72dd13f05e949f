// The vector types that the library's SIMD code shares, and a square transposition.

// Highway's form of include guard: once for each target.
#if defined(XDNA_GEMM_VECTORS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef XDNA_GEMM_VECTORS_INL
#undef XDNA_GEMM_VECTORS_INL
#else
#define XDNA_GEMM_VECTORS_INL
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "xdna_gemm/shape.hpp"

// An array of vectors stays in registers only if every loop over it is unrolled, which -O2 does not promise.
#ifndef XDNA_GEMM_UNROLL
#define XDNA_GEMM_UNROLL _Pragma("GCC unroll 32")
#endif

HWY_BEFORE_NAMESPACE();
namespace xdna_gemm::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatsTag = hn::ScalableTag<float>;
using WordsTag = hn::RebindToUnsigned<FloatsTag>;
using IntsTag = hn::RebindToSigned<FloatsTag>;
using HalvesTag = hn::Repartition<std::uint16_t, FloatsTag>;
using Floats = hn::Vec<FloatsTag>;
using Words = hn::Vec<WordsTag>;
using Ints = hn::Vec<IntsTag>;
using Halves = hn::Vec<HalvesTag>;
inline constexpr FloatsTag floats_tag;
inline constexpr WordsTag words_tag;
inline constexpr IntsTag ints_tag;
inline constexpr HalvesTag halves_tag;
inline constexpr Index lanes = hn::MaxLanes(floats_tag);

HWY_INLINE Floats splat(float value) { return hn::Set(floats_tag, value); }
HWY_INLINE Words splat(std::uint32_t value) { return hn::Set(words_tag, value); }
HWY_INLINE Ints splat(std::int32_t value) { return hn::Set(ints_tag, value); }

inline constexpr std::int32_t exponent_mask = 0x7F800000;  // of an f32

// Ties to even, for a value that fits. Highway's NearestInt spends two more instructions on those that do
// not.
HWY_INLINE Ints nearest_int(Floats value) {
#if HWY_ARCH_X86 && HWY_TARGET != HWY_EMU128
  return hn::NearestIntInRange(ints_tag, value);
#else
  return hn::NearestInt(value);
#endif
}

// A perfect shuffle of `size` vectors, repeated log2(size) times, transposes them: as wholes, or else each
// 128-bit block on its own.
template <Index size, bool whole>
HWY_INLINE void shuffle_to_transpose(Words* rows) {
  XDNA_GEMM_UNROLL
  for (Index round = 0; round < (size == 16 ? 4 : 2); ++round) {
    Words next[size];
    XDNA_GEMM_UNROLL
    for (Index i = 0; i < size / 2; ++i) {
      const Words a = rows[i];
      const Words b = rows[i + size / 2];
      next[2 * i] = whole ? hn::InterleaveWholeLower(words_tag, a, b) : hn::InterleaveLower(words_tag, a, b);
      next[2 * i + 1] =
          whole ? hn::InterleaveWholeUpper(words_tag, a, b) : hn::InterleaveUpper(words_tag, a, b);
    }
    XDNA_GEMM_UNROLL
    for (Index i = 0; i < size; ++i) rows[i] = next[i];
  }
}

HWY_INLINE void transpose(Words* square) {
  static_assert(lanes == 4 || lanes == 8 || lanes == 16);
  if constexpr (lanes == 8) {  // on AVX2 a shuffle across blocks is slow, so make only one round of them
    shuffle_to_transpose<4, false>(square);
    shuffle_to_transpose<4, false>(square + 4);
    XDNA_GEMM_UNROLL
    for (Index i = 0; i < 4; ++i) {
      const Words top = square[i];
      square[i] = hn::ConcatLowerLower(words_tag, square[i + 4], top);
      square[i + 4] = hn::ConcatUpperUpper(words_tag, square[i + 4], top);
    }
  } else {
    shuffle_to_transpose<lanes, true>(square);
  }
}

}  // namespace xdna_gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
