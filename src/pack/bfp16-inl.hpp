// to_bfp16 on vectors. Inputs are f32 bits that have been rounded to bf16, and a block's exponent stays where
// an f32 has it, in bits 23 to 30.

// Highway's form of include guard: once for each target.
#if defined(XDNA_GEMM_BFP16_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef XDNA_GEMM_BFP16_INL
#undef XDNA_GEMM_BFP16_INL
#else
#define XDNA_GEMM_BFP16_INL
#endif

#include <hwy/highway.h>

#include "src/simd/vectors-inl.hpp"
#include "xdna_gemm/arithmetic.hpp"

HWY_BEFORE_NAMESPACE();
namespace xdna_gemm::HWY_NAMESPACE {

// The lower 16 bits are the mantissa, rounded in the thread's mode. The value is scaled by 2^(128 -
// exponent), which makes the block's unit 2^-5, and is added to a number with that last place. A block of
// zeros has an infinite scale, and one that is not finite a zero. Both give mantissas of 0, if only as the
// bits of a NaN.
HWY_INLINE Ints mantissa_in_lower_half(Words bits, Ints exponent) {
  const Floats scale = hn::BitCast(floats_tag, hn::Xor(exponent, splat(exponent_mask)));
  return hn::BitCast(ints_tag, hn::MulAdd(hn::BitCast(floats_tag, bits), scale, splat(0x1.8p18F)));
}

template <Rounding rounding>
struct Bfp16 {
  // The least exponent of a block that holds this value: the block's is the largest of eight.
  static HWY_INLINE Ints exponent_for(Words bits) { return upper_field(fields_for<1>(&bits)); }

  // Of blocks that run across eight vectors.
  static HWY_INLINE Ints exponent_for(const Words* block) {
    return upper_field(fields_for<group_size>(block));
  }

  // Of blocks that run across four vectors of pairs of bf16.
  static HWY_INLINE Ints exponent_for_pairs(const Words* block) {
    const Shorts fields = fields_for<group_size / 2>(block);
    return upper_field(
        hn::Max(fields, hn::BitCast(shorts_tag, hn::ShiftLeft<16>(hn::BitCast(words_tag, fields)))));
  }

  // An integer from -128 to 127, in the default rounding mode.
  static HWY_INLINE Floats mantissa(Words bits, Ints exponent) {
    const Floats nearest = hn::ConvertTo(
        floats_tag, hn::ShiftRight<16>(hn::ShiftLeft<16>(mantissa_in_lower_half(bits, exponent))));
    if constexpr (rounding == Rounding::ties_to_even) return nearest;
    const Floats worth = hn::Mul(hn::Mul(nearest, splat(0x1p-6F)), hn::BitCast(floats_tag, exponent));
    return hn::Sub(nearest, hn::IfThenElseZero(hn::Gt(worth, hn::BitCast(floats_tag, bits)), splat(1.0F)));
  }

  // What the value is worth in its block. That has at most 8 significant bits, so it is a bf16 again.
  static HWY_INLINE Words quantised(Words bits, Ints exponent) {
    const Floats value =
        hn::Mul(hn::Mul(mantissa(bits, exponent), splat(0x1p-6F)), hn::BitCast(floats_tag, exponent));
    const auto not_finite = hn::RebindMask(words_tag, hn::Eq(exponent, splat(exponent_mask)));
    return hn::IfThenElse(not_finite, splat(0x7FC00000U), hn::BitCast(words_tag, value));
  }

 private:
  using Shorts = hn::Vec<hn::RebindToSigned<HalvesTag>>;
  static constexpr hn::RebindToSigned<HalvesTag> shorts_tag{};

  // In each half of a word, a bf16 whose exponent is enough for that half of all the vectors. The largest
  // bits are the largest positive value if they are read as signed, and the largest negative if as unsigned.
  template <Index count>
  static HWY_INLINE Shorts fields_for(const Words* vectors) {
    Shorts positive = hn::BitCast(shorts_tag, vectors[0]);
    Halves negative = hn::BitCast(halves_tag, vectors[0]);
    XDNA_GEMM_UNROLL
    for (Index i = 1; i < count; ++i) {
      positive = hn::Max(positive, hn::BitCast(shorts_tag, vectors[i]));
      negative = hn::Max(negative, hn::BitCast(halves_tag, vectors[i]));
    }
    // Only a positive value with every significand bit set rounds up to 128, and adding one to that carries.
    if constexpr (rounding == Rounding::ties_to_even)
      positive = hn::SaturatedAdd(positive, hn::Set(shorts_tag, 1));
    return hn::Max(positive, hn::And(hn::BitCast(shorts_tag, negative), hn::Set(shorts_tag, 0x7F80)));
  }

  static HWY_INLINE Ints upper_field(Shorts fields) {
    return hn::And(hn::BitCast(ints_tag, fields), splat(exponent_mask));
  }
};

}  // namespace xdna_gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
