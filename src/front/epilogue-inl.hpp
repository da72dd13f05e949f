// The epilogue's arithmetic on one vector, in the order that xdna_gemm/epilogue.hpp states.

// Highway's form of include guard: once for each target.
#if defined(XDNA_GEMM_EPILOGUE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef XDNA_GEMM_EPILOGUE_INL
#undef XDNA_GEMM_EPILOGUE_INL
#else
#define XDNA_GEMM_EPILOGUE_INL
#endif

#include <hwy/highway.h>

#include "src/front/output.hpp"
#include "src/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace xdna_gemm::HWY_NAMESPACE {

// Loads and stores whole vectors of contiguous elements.
struct Contiguous {
  static HWY_INLINE Floats load(const float* from, Index /*stride*/) { return hn::LoadU(floats_tag, from); }
  static HWY_INLINE void store(Floats values, float* to, Index /*stride*/) {
    hn::StoreU(values, floats_tag, to);
  }
};

// Up to a vector of elements with any stride.
struct Scattered {
  Index count;

  HWY_INLINE Floats load(const float* from, Index stride) const {
    if (stride == 1) return hn::LoadN(floats_tag, from, count);
    float values[lanes] = {};
    for (Index i = 0; i < count; ++i) values[i] = from[i * stride];
    return hn::LoadU(floats_tag, values);
  }

  HWY_INLINE void store(Floats vector, float* to, Index stride) const {
    if (stride == 1) return hn::StoreN(vector, floats_tag, to, count);
    float values[lanes];
    hn::StoreU(vector, floats_tag, values);
    for (Index i = 0; i < count; ++i) to[i * stride] = values[i];
  }
};

// Everything before the activation, for the sums at (row, col) of the corner.
template <class Access>
HWY_INLINE Floats apply_linear(Floats sums, const OutputCorner& out, Index row, Index col, Access access) {
  Floats y = hn::Mul(splat(out.alpha), sums);
  if (out.adds_c) {
    y = hn::MulAdd(splat(out.beta),
                   access.load(out.c + row * out.row_stride + col * out.col_stride, out.col_stride), y);
  }
  if (out.bias != nullptr) y = hn::Add(y, access.load(out.bias + col, 1));
  return y;
}

}  // namespace xdna_gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
