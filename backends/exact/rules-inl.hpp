// One instruction of each NPU arithmetic, on two vectors of sums.
//
// The adder finds the largest exponent among its terms, and rounds each term to an integer count of 2^-23 of
// that. A product's exponent is the sum of its factors', so exponents travel beside the values as *codes*:
// signed 16-bit numbers in the units of an f32's exponent field, two vectors of columns to a vector of codes.
//
// Operands are *lifted* by 2^24, and so sums by 2^48. Whatever underflows then is too small to change a sum
// that is not flushed. Inf, NaN and what overflows show as an unsafe code, and go to the scalar model.

// Highway's form of include guard: once for each target.
#if defined(XDNA_GEMM_RULES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef XDNA_GEMM_RULES_INL
#undef XDNA_GEMM_RULES_INL
#else
#define XDNA_GEMM_RULES_INL
#endif

#include <hwy/highway.h>

#include "backends/exact/accumulate.hpp"
#include "src/pack/bfp16-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace xdna_gemm::HWY_NAMESPACE {

using CodesTag = hn::RebindToSigned<HalvesTag>;
using Codes = hn::Vec<CodesTag>;
inline constexpr CodesTag codes_tag;

inline constexpr int lift_exponent = 24;
inline constexpr float operand_lift = 1 << lift_exponent;
inline constexpr float sum_lift = operand_lift * operand_lift;

// An operand's code, if it is not its lifted field. A product with a zero is below all others, and a product
// with what is not finite is above them.
inline constexpr int zero_code = -1024;
inline constexpr int not_finite_code = 8192;

// The terms sum to under 2^6 times the largest exponent. So below the first code a sum is flushed however
// they are aligned, and from the second it may overflow.
inline constexpr std::int16_t least_code = 25;
inline constexpr std::int16_t first_unsafe_code = 255 - 6;

// Each is [panel of lines][depth][lanes]. Codes of bfp16 are at the first depth of each block.
struct Split {
  Word* values;
  Word* codes;
};
inline constexpr Index split_panel_words = exact::piece.k * lanes;

HWY_INLINE Words load(const Word* from) { return hn::Load(words_tag, from); }
HWY_INLINE Floats as_floats(Words words) { return hn::BitCast(floats_tag, words); }
HWY_INLINE Words as_words(Floats values) { return hn::BitCast(words_tag, values); }
HWY_INLINE Codes as_codes(Words words) { return hn::BitCast(codes_tag, words); }
HWY_INLINE Codes joined(Words low, Words high) {
  return hn::OddEven(as_codes(hn::ShiftLeft<16>(high)), as_codes(low));
}

HWY_INLINE Codes fields_of(Floats low, Floats high) {
  const Halves tops = hn::BitCast(
      halves_tag, hn::OddEven(as_codes(as_words(high)), as_codes(hn::ShiftRight<16>(as_words(low)))));
  return hn::BitCast(codes_tag, hn::ShiftRight<8>(hn::Add(tops, tops)));
}

// Of an operand that is not lifted yet.
HWY_INLINE Words code_of(Words bits) {
  const Ints field = hn::BitCast(ints_tag, hn::ShiftRight<24>(hn::Add(bits, bits)));
  const Ints lifted = hn::Add(field, splat(lift_exponent));
  const Ints code = hn::IfThenElse(hn::Gt(lifted, splat(253)), splat(not_finite_code), lifted);
  return hn::BitCast(words_tag, hn::IfThenElse(hn::Eq(field, hn::Zero(ints_tag)), splat(zero_code), code));
}

// A's value at depth `k` in every lane, and two vectors of B's.
HWY_INLINE Floats a_value(Split a, Index k) { return splat(hwy::BitCastScalar<float>(a.values[k * lanes])); }
HWY_INLINE Floats b_values(Split b, Index k, Index which) {
  return as_floats(load(b.values + which * split_panel_words + k * lanes));
}

// A's codes have had the bias of one field taken off.
HWY_INLINE Codes product_codes(Split a, Split b, Index k) {
  return hn::Add(as_codes(splat(a.codes[k * lanes])), as_codes(load(b.codes + k * lanes)));
}

// The code by which the adder aligns two vectors of sums and the products whose largest code is given.
HWY_INLINE Codes alignment(const float* sums, Codes products) {
  const Codes own = fields_of(hn::Load(floats_tag, sums), hn::Load(floats_tag, sums + lanes));
  return hn::Max(hn::Max(own, hn::Set(codes_tag, least_code)), products);
}

// Adds terms to one vector of sums.
class Adder {
 public:
  // `which` picks the lower or the upper codes.
  HWY_INLINE Adder(float* sums, Codes largest, Index which) : sums_(sums) {
    const Words fields = hn::BitCast(words_tag, hn::ShiftLeft<7>(hn::Sub(largest, hn::Set(codes_tag, 23))));
    const Words unit = which == 0 ? hn::ShiftLeft<16>(fields) : hn::And(fields, splat(0xFFFF0000U));
    unit_ = as_floats(unit);
    per_unit_ = as_floats(hn::Sub(splat(254U << 23), unit));
    total_ = nearest_int(hn::Mul(hn::Load(floats_tag, sums), per_unit_));
  }

  HWY_INLINE void add(Floats term) { total_ = hn::Add(total_, nearest_int(hn::Mul(term, per_unit_))); }

  HWY_INLINE void store() const {
    const Floats sum = hn::Mul(hn::ConvertTo(floats_tag, total_), unit_);
    hn::Store(hn::IfThenElseZero(hn::Ge(hn::Abs(sum), splat(0x1p-126F * sum_lift)), sum), floats_tag, sums_);
  }

 private:
  float* sums_;
  Floats unit_;
  Floats per_unit_;
  Ints total_;
};

// A rule has `depth` values to an instruction, and `code_depth` codes for them. `split` lifts that many
// vectors of rounded inputs in place and writes their codes. `run` is one instruction, and returns the
// largest code that it met.

template <Index products>
struct Bf16Rule {
  static constexpr Index depth = products;
  static constexpr Index code_depth = products;

  static HWY_INLINE void split(Split at) {
    for (Index i = 0; i < products * lanes; i += lanes) {
      const Words bits = load(at.values + i);
      hn::Store(code_of(bits), words_tag, at.codes + i);
      hn::Store(as_words(hn::Mul(as_floats(bits), splat(operand_lift))), words_tag, at.values + i);
    }
  }

  static HWY_INLINE Codes run(Split a, Split b, float* sums) {
    Codes largest = product_codes(a, b, 0);
    XDNA_GEMM_UNROLL
    for (Index k = 1; k < products; ++k) largest = hn::Max(largest, product_codes(a, b, k));
    largest = alignment(sums, largest);
    Adder adders[2] = {{sums, largest, 0}, {sums + lanes, largest, 1}};
    XDNA_GEMM_UNROLL
    for (Index k = 0; k < products; ++k) {
      adders[0].add(hn::Mul(a_value(a, k), b_values(b, k, 0)));
      adders[1].add(hn::Mul(a_value(a, k), b_values(b, k, 1)));
    }
    adders[0].store();
    adders[1].store();
    return largest;
  }
};

template <Rounding rounding>
struct Bfp16Rule {
  static constexpr Index depth = group_size;
  static constexpr Index code_depth = 1;

  static HWY_INLINE void split(Split at) {
    Words block[group_size];
    for (Index k = 0; k < group_size; ++k) block[k] = load(at.values + k * lanes);
    const Ints exponent = Bfp16<rounding>::exponent_for(block);
    hn::Store(code_of(hn::BitCast(words_tag, exponent)), words_tag, at.codes);
    const Floats unit = hn::Mul(hn::BitCast(floats_tag, exponent), splat(0x1p-6F * operand_lift));
    for (Index k = 0; k < group_size; ++k) {
      const Floats value = hn::Mul(Bfp16<rounding>::mantissa(block[k], exponent), unit);
      hn::Store(as_words(value), words_tag, at.values + k * lanes);
    }
  }

  static HWY_INLINE Codes run(Split a, Split b, float* sums) {
    const Codes blocks = product_codes(a, b, 0);
    Floats dots[2] = {hn::Zero(floats_tag), hn::Zero(floats_tag)};  // exact: they have at most 18 bits
    XDNA_GEMM_UNROLL
    for (Index k = 0; k < group_size; ++k) {
      dots[0] = hn::MulAdd(a_value(a, k), b_values(b, k, 0), dots[0]);
      dots[1] = hn::MulAdd(a_value(a, k), b_values(b, k, 1), dots[1]);
    }
    const auto cancelled = hn::Eq(fields_of(dots[0], dots[1]), hn::Zero(codes_tag));
    const Codes largest = alignment(sums, hn::IfThenZeroElse(cancelled, blocks));
    XDNA_GEMM_UNROLL
    for (Index i = 0; i < 2; ++i) {
      Adder adder(sums + i * lanes, largest, i);
      adder.add(dots[i]);
      adder.store();
    }
    return hn::Max(largest, blocks);
  }
};

}  // namespace xdna_gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
