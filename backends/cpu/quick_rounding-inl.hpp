// Rounding to bf16 in four instructions, where x86 has none for it and the contract's rule takes eleven.
//
// It is wrong for subnormals, for infinities and from about 2^112 up. Each of those raises a flag in MXCSR,
// so they cost nothing to look for, and the work is then done again by the rule.

// Highway's form of include guard: once for each target.
#if defined(XDNA_GEMM_QUICK_ROUNDING_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef XDNA_GEMM_QUICK_ROUNDING_INL
#undef XDNA_GEMM_QUICK_ROUNDING_INL
#else
#define XDNA_GEMM_QUICK_ROUNDING_INL
#endif

#include <hwy/highway.h>

#include <array>
#include <limits>

#include "src/pack/convert-inl.hpp"

#undef XDNA_GEMM_ROUNDS_QUICKLY
#define XDNA_GEMM_ROUNDS_QUICKLY (HWY_ARCH_X86 && HWY_TARGET != HWY_EMU128 && !HWY_NATIVE_DOT_BF16)

#if XDNA_GEMM_ROUNDS_QUICKLY
HWY_BEFORE_NAMESPACE();
namespace xdna_gemm::HWY_NAMESPACE {

struct QuicklyRoundedF32 {
  static constexpr Index depth_per_word = 1;

  // Veltkamp's splitting, which must not be fused. A NaN comes through it quiet, and only it needs the mask.
  static HWY_INLINE Words round(Floats x) {
    const Floats c = hn::Mul(x, splat(65537.0F));
    return hn::And(hn::BitCast(words_tag, hn::Sub(c, hn::Sub(c, x))), splat(0xFFFF0000U));
  }

  static HWY_INLINE Words along_depth(const float* from) { return round(hn::LoadU(floats_tag, from)); }

  // There is nothing to round, but a subnormal or a signalling NaN must raise its flag.
  static HWY_INLINE Words along_depth(const Bf16* from) {
    Floats one = splat(1.0F);
    asm("" : "+v"(one.raw));
    return hn::BitCast(words_tag, hn::Mul(hn::BitCast(floats_tag, load_f32_bits(from)), one));
  }

  template <class T>
  static HWY_INLINE Words along_lines(const T* from, Index /*stride*/) {
    return along_depth(from);
  }
};

template <class Work>
HWY_NOINLINE void call_apart(const Work& work) {
  work();
}

// Does `work`, and returns whether what it rounded quickly is right. It changes the thread's flags.
template <class Work>
bool stays_in_range(const Work& work) {
  constexpr unsigned flags = _MM_EXCEPT_INVALID | _MM_EXCEPT_DENORM | _MM_EXCEPT_OVERFLOW;
  if (const unsigned before = _mm_getcsr(); (before & flags) != 0) _mm_setcsr(before & ~flags);
  call_apart(work);  // so that no arithmetic moves past the flags' reading
  return (_mm_getcsr() & flags) == 0;
}

// Valgrind and older QEMUs do not.
inline bool cpu_raises_flags() {
  std::array<float, lanes> values{std::numeric_limits<float>::denorm_min()};
  return !stays_in_range([&]() HWY_ATTR {
    asm volatile("" : "+m"(values));
    const Words rounded = QuicklyRoundedF32::along_depth(values.data());
    asm volatile("" : : "v"(rounded.raw));
  });
}

}  // namespace xdna_gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
