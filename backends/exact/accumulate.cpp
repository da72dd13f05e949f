// The adder aligns terms by exponent and rounds each to an integer, so significands and exponents travel
// apart:
//
//   code     an exponent, biased to be positive, in 16 bits; two vectors of columns share one vector of codes
//   shift    63 minus how far a term's code lies below the largest, or 0; it goes into an f32's exponent
//   field term     an f32 that is small until its shift is added, and is then rounded by conversion to an
//   integer
//
// No step can overflow or underflow. Inf, NaN and sums near overflow show as a huge code, and send the few
// sums around them to the scalar model.

#include "backends/exact/accumulate.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/exact/accumulate.cpp"
#include <hwy/foreach_target.h>

#include "src/pack/bfp16-inl.hpp"
#include "src/pack/convert-inl.hpp"
#include "src/simd/dispatch.hpp"

HWY_BEFORE_NAMESPACE();
namespace xdna_gemm::HWY_NAMESPACE {
namespace {

using exact::piece;
using Word = std::uint32_t;

// An operand's code is its exponent field plus this, and 0 for a zero, so a product with a zero is below all
// others.
constexpr int code_bias = 1024;
constexpr int not_finite_code = 8192;
constexpr int product_bias = 2 * (code_bias + 127);
constexpr int first_unsafe_code =
    product_bias + 122;  // the terms sum to under 2^6 times the largest exponent

constexpr int full_shift = 63;
constexpr int unshifted_field = 127 + 23 - full_shift;  // with the full shift, 1.0 becomes 2^23

constexpr Index panel_words = piece.k * lanes;
constexpr Index band_rows = 16;
constexpr Index band_cols = 2 * lanes;

// [panel of lines][depth][lanes]. Codes of bfp16 are at the first depth of each block.
struct Split {
  Word* significands;
  Word* codes;
};

HWY_INLINE Words load(const Word* from) { return hn::Load(words_tag, from); }
HWY_INLINE Halves as_halves(Words words) { return hn::BitCast(halves_tag, words); }
HWY_INLINE Floats as_floats(Words words) { return hn::BitCast(floats_tag, words); }
HWY_INLINE Words joined(Words low, Words high) { return hn::Or(low, hn::ShiftLeft<16>(high)); }
HWY_INLINE Words field_of(Words bits) { return hn::ShiftRight<24>(hn::Add(bits, bits)); }

// The lower (0) or upper (1) 16 bits of each word, moved to the top.
HWY_INLINE Words raised(Halves halves, Index which) {
  const Words words = hn::BitCast(words_tag, halves);
  return which == 0 ? hn::ShiftLeft<16>(words) : hn::And(words, splat(0xFFFF0000U));
}

HWY_INLINE Words with_field(Words bits, Word field) {
  return hn::OrAnd(splat(field << 23), bits, splat(0x807FFFFFU));
}

HWY_INLINE Words code_of(Words field) {
  const Words code = hn::IfThenElse(hn::Eq(field, splat(255U)), splat(Word{not_finite_code}),
                                    hn::Add(field, splat(Word{code_bias})));
  return hn::IfThenZeroElse(hn::Eq(field, hn::Zero(words_tag)), code);
}

// Codes stay below 2^15, where the signed instruction that every CPU has will do.
HWY_INLINE Halves larger(Halves a, Halves b) {
  const hn::RebindToSigned<HalvesTag> shorts;
  return hn::BitCast(halves_tag, hn::Max(hn::BitCast(shorts, a), hn::BitCast(shorts, b)));
}

// One instruction on two vectors of sums.
class Adder {
 public:
  // `largest_product` is the largest code among the other terms.
  HWY_INLINE Adder(float* sums, Halves largest_product) : sums_(sums) {
    const Words c[2] = {hn::BitCast(words_tag, hn::Load(floats_tag, sums)),
                        hn::BitCast(words_tag, hn::Load(floats_tag, sums + lanes))};
    const Halves fields = as_halves(joined(field_of(c[0]), field_of(c[1])));
    const Halves code = hn::IfThenZeroElse(hn::Eq(fields, hn::Zero(halves_tag)),
                                           hn::Add(fields, hn::Set(halves_tag, product_bias - 127)));
    largest_ = larger(code, largest_product);
    no_shift_ = hn::SaturatedSub(largest_, hn::Set(halves_tag, full_shift));
    const Halves shifts = shift(code);
    XDNA_GEMM_UNROLL
    for (Index i = 0; i < 2; ++i)
      total_[i] = nearest_int(as_floats(hn::Add(with_field(c[i], unshifted_field), raised(shifts, i))));
  }

  HWY_INLINE Halves largest() const { return largest_; }

  // In the place of a bf16's exponent field.
  HWY_INLINE Halves shift(Halves code) const { return hn::ShiftLeft<7>(hn::SaturatedSub(code, no_shift_)); }

  HWY_INLINE void add(Index i, Floats term) { total_[i] = hn::Add(total_[i], nearest_int(term)); }

  HWY_INLINE void store() const {
    const Words codes = hn::BitCast(words_tag, largest_);
    XDNA_GEMM_UNROLL
    for (Index i = 0; i < 2; ++i) {
      const Words code = i == 0 ? hn::And(codes, splat(0xFFFFU)) : hn::ShiftRight<16>(codes);
      const Ints scale = hn::Sub(hn::BitCast(ints_tag, code), splat(product_bias + 23));
      const Words rounded = hn::BitCast(words_tag, hn::ConvertTo(floats_tag, total_[i]));
      const Ints field = hn::Add(hn::BitCast(ints_tag, field_of(rounded)), scale);
      const auto kept = hn::AndNot(hn::Eq(total_[i], hn::Zero(ints_tag)), hn::Gt(field, hn::Zero(ints_tag)));
      const Ints result = hn::Add(hn::BitCast(ints_tag, rounded), hn::ShiftLeft<23>(scale));
      hn::Store(hn::BitCast(floats_tag, hn::IfThenElseZero(kept, result)), floats_tag, sums_ + i * lanes);
    }
  }

 private:
  float* sums_;
  Halves largest_;
  Halves no_shift_;
  Ints total_[2];
};

// An arithmetic has `depth` values to an instruction, splits that many vectors of rounded inputs in place,
// and runs one instruction, returning the largest code that it met.

template <Index products>
struct Bf16Rule {
  static constexpr Index depth = products;
  static constexpr bool joins_significands =
      true;  // B's are bf16, so they take their shifts 16 bits at a time

  static HWY_INLINE void split(Split at, bool of_a) {
    for (Index i = 0; i < products * lanes; i += lanes) {
      const Words bits = load(at.significands + i);
      hn::Store(code_of(field_of(bits)), words_tag, at.codes + i);
      hn::Store(with_field(bits, of_a ? 127 : unshifted_field), words_tag, at.significands + i);
    }
  }

  static HWY_INLINE Halves run(Split a, Split b, float* sums) {
    Halves codes[products];
    Halves largest = hn::Zero(halves_tag);
    XDNA_GEMM_UNROLL
    for (Index k = 0; k < products; ++k) {
      codes[k] = hn::Add(as_halves(splat(a.codes[k * lanes])), as_halves(load(b.codes + k * lanes)));
      largest = larger(largest, codes[k]);
    }
    Adder adder(sums, largest);
    XDNA_GEMM_UNROLL
    for (Index k = 0; k < products; ++k) {
      const Halves shifted = hn::Add(as_halves(load(b.significands + k * lanes)), adder.shift(codes[k]));
      const Floats factor = splat(hwy::BitCastScalar<float>(a.significands[k * lanes]));
      adder.add(0, hn::Mul(factor, as_floats(raised(shifted, 0))));
      adder.add(1, hn::Mul(factor, as_floats(raised(shifted, 1))));
    }
    adder.store();
    return adder.largest();
  }
};

template <Rounding rounding>
struct Bfp16Rule {
  static constexpr Index depth = group_size;
  static constexpr bool joins_significands = false;

  static HWY_INLINE void split(Split at, bool of_a) {
    // A dot product of mantissas is 2^12 times its value at the blocks' exponents.
    const Floats scale = of_a ? splat(1.0F) : as_floats(splat(Word{unshifted_field - 12} << 23));
    Words block[group_size];
    for (Index k = 0; k < group_size; ++k) block[k] = load(at.significands + k * lanes);
    const Ints exponent = Bfp16<rounding>::exponent_for(block);
    hn::Store(code_of(field_of(hn::BitCast(words_tag, exponent))), words_tag, at.codes);
    for (Index k = 0; k < group_size; ++k) {
      const Floats mantissa = hn::Mul(Bfp16<rounding>::mantissa(block[k], exponent), scale);
      hn::Store(hn::BitCast(words_tag, mantissa), words_tag, at.significands + k * lanes);
    }
  }

  static HWY_INLINE Halves run(Split a, Split b, float* sums) {
    Floats dots[2] = {hn::Zero(floats_tag), hn::Zero(floats_tag)};  // exact: they have at most 18 bits
    XDNA_GEMM_UNROLL
    for (Index k = 0; k < group_size; ++k) {
      const Floats factor = splat(hwy::BitCastScalar<float>(a.significands[k * lanes]));
      dots[0] = hn::MulAdd(factor, as_floats(load(b.significands + k * lanes)), dots[0]);
      dots[1] = hn::MulAdd(factor, as_floats(load(b.significands + panel_words + k * lanes)), dots[1]);
    }
    const Words bits[2] = {hn::BitCast(words_tag, dots[0]), hn::BitCast(words_tag, dots[1])};
    const auto cancelled =
        hn::Eq(as_halves(joined(field_of(bits[0]), field_of(bits[1]))), hn::Zero(halves_tag));
    const Halves blocks_code = hn::Add(as_halves(splat(a.codes[0])), as_halves(load(b.codes)));
    const Halves code = hn::IfThenZeroElse(cancelled, blocks_code);
    Adder adder(sums, code);
    const Halves shifts = adder.shift(code);
    adder.add(0, as_floats(hn::Add(bits[0], raised(shifts, 0))));
    adder.add(1, as_floats(hn::Add(bits[1], raised(shifts, 1))));
    adder.store();
    return larger(adder.largest(), blocks_code);
  }
};

HWY_INLINE Split offset(Split from, Index line, Index depth) {
  const Index words = line / lanes * panel_words + depth * lanes + line % lanes;
  return {from.significands + words, from.codes + words};
}

// Each code of A fills both halves of its word.
template <class Rule>
void prepare_a(InputView a, Index depth, Split to) {
  convert_to_panels<RoundedF32>(a, a.rows(), depth, to.significands, panel_words);
  for (Index row = 0; row < a.rows(); row += lanes) {
    for (Index k = 0; k < depth; k += Rule::depth) {
      const Split at = offset(to, row, k);
      Rule::split(at, true);
      for (Index i = 0; i < (Rule::joins_significands ? Rule::depth : 1) * lanes; i += lanes) {
        hn::Store(joined(load(at.codes + i), load(at.codes + i)), words_tag, at.codes + i);
      }
    }
  }
}

// Each odd panel of B moves into the upper halves of the one before it.
template <class Rule>
void prepare_b(InputView b, Index depth, Split to) {
  convert_to_panels<RoundedF32>(b.transposed(), round_up(b.cols(), band_cols), depth, to.significands,
                                panel_words);
  for (Index col = 0; col < b.cols(); col += band_cols) {
    for (Index k = 0; k < depth; k += Rule::depth) {
      const Split low = offset(to, col, k);
      const Split high = offset(to, col + lanes, k);
      Rule::split(low, false);
      Rule::split(high, false);
      for (Index i = 0; i < (Rule::joins_significands ? Rule::depth : 1) * lanes; i += lanes) {
        hn::Store(joined(load(low.codes + i), load(high.codes + i)), words_tag, low.codes + i);
        if constexpr (Rule::joins_significands) {
          hn::Store(hn::Or(hn::ShiftRight<16>(load(low.significands + i)), load(high.significands + i)),
                    words_tag, low.significands + i);
        }
      }
    }
  }
}

// Returns false, and leaves the sums alone, if they need the scalar model.
template <class Rule>
HWY_NOINLINE bool accumulate_band(Split a, Split b, Index depth, MatrixView<float> sums) {
  HWY_ALIGN float band[band_rows][band_cols] = {};
  for (Index row = 0; row < sums.rows; ++row) std::copy_n(&sums(row, 0), sums.cols, band[row]);
  Halves largest = hn::Zero(halves_tag);
  // Rows are the inner loop, as one row's instructions form a long chain.
  for (Index k = 0; k < depth; k += Rule::depth) {
    for (std::size_t row = 0; row < static_cast<std::size_t>(sums.rows); ++row) {
      largest = larger(largest, Rule::run(offset(a, static_cast<Index>(row), k), offset(b, 0, k), band[row]));
    }
  }
  if (hn::ReduceMax(halves_tag, largest) >= first_unsafe_code) return false;
  for (Index row = 0; row < sums.rows; ++row) std::copy_n(band[row], sums.cols, &sums(row, 0));
  return true;
}

template <Arithmetic arithmetic, class Rule>
void accumulate_piece(InputView a, InputView b, MatrixView<float> sums, Word* scratch) {
  const Index depth = round_up(a.cols(), Rule::depth);
  const Split a_split{scratch, scratch + piece.m * piece.k};
  const Split b_split{scratch + 2 * piece.m * piece.k, scratch + (2 * piece.m + piece.n) * piece.k};
  prepare_a<Rule>(a, depth, a_split);
  prepare_b<Rule>(b, depth, b_split);
  for (Index col = 0; col < sums.cols; col += band_cols) {
    for (Index row = 0; row < sums.rows; row += band_rows) {
      const MatrixView<float> band =
          sums.block(row, col, std::min(band_rows, sums.rows - row), std::min(band_cols, sums.cols - col));
      if (accumulate_band<Rule>(offset(a_split, row, 0), offset(b_split, col, 0), depth, band)) continue;
      for (Index i = 0; i < band.rows; ++i) {
        for (Index j = 0; j < band.cols; ++j)
          band(i, j) = model_element(arithmetic, a, b, row + i, col + j, band(i, j));
      }
    }
  }
}

template <Arithmetic arithmetic, class Rule>
void accumulate(InputView a, InputView b, MatrixView<float> sums, Buffer& scratch) {
  for (Index row = 0; row < sums.rows; row += piece.m) {
    for (Index col = 0; col < sums.cols; col += piece.n) {
      for (Index k = 0; k < a.cols(); k += piece.k) {
        const Shape size{std::min(piece.m, sums.rows - row), std::min(piece.k, a.cols() - k),
                         std::min(piece.n, sums.cols - col)};
        accumulate_piece<arithmetic, Rule>(a.block(row, k, size.m, size.k), b.block(k, col, size.k, size.n),
                                           sums.block(row, col, size.m, size.n), scratch.data<Word>());
      }
    }
  }
}

}  // namespace

exact::Accumulate choose_accumulate(Arithmetic arithmetic) {
  using enum Arithmetic;
  switch (arithmetic) {
    case npu1_bf16:
      return accumulate<npu1_bf16, Bf16Rule<group_size>>;
    case npu2_bf16:
      return accumulate<npu2_bf16, Bf16Rule<1>>;
    case npu2_bfp16:
      return accumulate<npu2_bfp16, Bfp16Rule<Rounding::ties_to_even>>;
    case npu2_bfp16_floor:
      return accumulate<npu2_bfp16_floor, Bfp16Rule<Rounding::floor>>;
  }
  return nullptr;
}

}  // namespace xdna_gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace xdna_gemm {

HWY_EXPORT(choose_accumulate);

exact::Accumulate exact::accumulate_for(CpuTarget target, Arithmetic arithmetic) {
  return XDNA_GEMM_FOR_TARGET(choose_accumulate, target)(arithmetic);
}

}  // namespace xdna_gemm
#endif
