// What the model's SIMD kernels share.

// Highway's form of include guard: once for each target.
#if defined(FINETUNE_VECTORS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FINETUNE_VECTORS_INL
#undef FINETUNE_VECTORS_INL
#else
#define FINETUNE_VECTORS_INL
#endif

#include <hwy/highway.h>

#include <numbers>
#include <span>

#include "common.hpp"

// An array of vectors stays in registers only if every loop over it is unrolled, which -O2 does not promise.
#ifndef XDNA_GEMM_UNROLL
#define XDNA_GEMM_UNROLL _Pragma("GCC unroll 32")
#endif

HWY_BEFORE_NAMESPACE();
namespace finetune::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
inline constexpr hn::ScalableTag<float> tag;
using Floats = hn::Vec<decltype(tag)>;
inline constexpr Index lanes = hn::MaxLanes(tag);

HWY_INLINE Floats splat(float value) { return hn::Set(tag, value); }

// A place in a row: a whole vector, or the few elements at the row's end.
struct Whole {
  Index at;
  HWY_INLINE Floats operator[](const float* row) const { return hn::LoadU(tag, row + at); }
  HWY_INLINE Floats operator[](std::span<const float> row) const { return (*this)[row.data()]; }
  HWY_INLINE void store(float* row, Floats values) const { hn::StoreU(values, tag, row + at); }
  HWY_INLINE void store(std::span<float> row, Floats values) const { store(row.data(), values); }
  HWY_INLINE Floats or_else(Floats values, Floats /*outside*/) const { return values; }
};

struct Tail {
  Index at;
  Index count;
  HWY_INLINE Floats operator[](const float* row) const { return hn::LoadN(tag, row + at, count); }
  HWY_INLINE Floats operator[](std::span<const float> row) const { return (*this)[row.data()]; }
  HWY_INLINE void store(float* row, Floats values) const { hn::StoreN(values, tag, row + at, count); }
  HWY_INLINE void store(std::span<float> row, Floats values) const { store(row.data(), values); }
  HWY_INLINE Floats or_else(Floats values, Floats outside) const {
    return hn::IfThenElse(hn::FirstN(tag, count), values, outside);
  }
};

template <class Body>
HWY_INLINE void for_each(Index begin, Index end, const Body& body) {
  for (; begin + lanes <= end; begin += lanes) body(Whole{begin});
  if (begin < end) body(Tail{begin, end - begin});
}

// For x up to a little over 0, within about an ulp. What would be near subnormal is zero, as such values slow
// every later product; NaN stays NaN.
HWY_INLINE Floats exp_of_negative(Floats x) {
  // x = n log(2) + r. Adding this rounds n to a whole number, and leaves the exponent of 2^n in the low bits.
  const Floats shifter = splat(0x1.8p23F + 127);
  const Floats shifted = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), shifter);
  const Floats n = hn::Sub(shifted, shifter);
  constexpr float short_log = 0x1.63p-1F;  // so short that its product with n is exact
  const Floats r =
      hn::NegMulAdd(n, splat(std::numbers::ln2 - short_log), hn::NegMulAdd(n, splat(short_log), x));

  // The least relative error for |r| <= log(2) / 2, which is 3e-9.
  constexpr float coefficients[] = {0.008368717F, 0.04166839F, 0.16666521F, 0.49999994F, 1, 1};
  Floats power = splat(0.0013814599F);
  XDNA_GEMM_UNROLL
  for (const float coefficient : coefficients) power = hn::MulAdd(power, r, splat(coefficient));
  const auto two_to_n = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<decltype(tag)>(), shifted));
  return hn::IfThenZeroElse(hn::Lt(x, splat(-70)), hn::Mul(power, hn::BitCast(tag, two_to_n)));
}

}  // namespace finetune::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
