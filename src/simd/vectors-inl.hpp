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
using Word = std::uint32_t;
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

// Transposes each 128-bit block of four vectors on its own, by two perfect shuffles.
HWY_INLINE void transpose_within_blocks(Words* rows) {
  XDNA_GEMM_UNROLL
  for (Index round = 0; round < 2; ++round) {
    const Words was[] = {rows[0], rows[1], rows[2], rows[3]};
    XDNA_GEMM_UNROLL
    for (Index i = 0; i < 2; ++i) {
      rows[2 * i] = hn::InterleaveLower(words_tag, was[i], was[i + 2]);
      rows[2 * i + 1] = hn::InterleaveUpper(words_tag, was[i], was[i + 2]);
    }
  }
}

// Gives `first` the even 128-bit blocks of both vectors, and `second` the odd ones.
HWY_INLINE void deal_blocks(Words& first, Words& second) {
  const Words was = first;
#if HWY_ARCH_X86 && HWY_MAX_BYTES == 64  // Highway has no name for this shuffle
  first.raw = _mm512_shuffle_i32x4(was.raw, second.raw, 0b10'00'10'00);
  second.raw = _mm512_shuffle_i32x4(was.raw, second.raw, 0b11'01'11'01);
#else
  first = hn::ConcatLowerLower(words_tag, second, was);
  second = hn::ConcatUpperUpper(words_tag, second, was);
#endif
}

// First within blocks, and then the blocks as wholes. Shuffles that move single lanes across blocks are
// slower.
HWY_INLINE void transpose(Words* square) {
  static_assert(lanes == 4 || lanes == 8 || lanes == 16);
  XDNA_GEMM_UNROLL
  for (Index i = 0; i < lanes; i += 4) transpose_within_blocks(square + i);
  XDNA_GEMM_UNROLL
  for (Index apart = 4; apart <= lanes / 2; apart += 4) {
    XDNA_GEMM_UNROLL
    for (Index i = 0; i < lanes; ++i) {
      if ((i & apart) == 0) deal_blocks(square[i], square[i + apart]);
    }
  }
}

}  // namespace xdna_gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
