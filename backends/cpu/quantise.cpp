#include "backends/cpu/quantise.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/quantise.cpp"
#include <hwy/foreach_target.h>

#include "src/pack/bfp16-inl.hpp"
#include "src/simd/dispatch.hpp"

HWY_BEFORE_NAMESPACE();
namespace xdna_gemm::HWY_NAMESPACE {
namespace {

// Two vectors of values, as f32 bits, from one vector of pairs or from two of f32.
template <bool pairs>
struct TwoValues {
  static constexpr Index words = pairs ? lanes : 2 * lanes;

  static HWY_INLINE void load(const Word* from, Words& first, Words& second) {
    const Words loaded = hn::Load(words_tag, from);
    first = pairs ? hn::ShiftLeft<16>(loaded) : loaded;
    second = pairs ? hn::And(loaded, splat(0xFFFF0000U)) : hn::Load(words_tag, from + lanes);
  }

  static HWY_INLINE void store(Words first, Words second, Word* to) {
    hn::Store(pairs ? hn::Or(hn::ShiftRight<16>(first), second) : first, words_tag, to);
    if constexpr (!pairs) hn::Store(second, words_tag, to + lanes);
  }
};

template <Rounding rounding, bool pairs>
void quantise_tile(Word* words, Index count) {
  using Blocks = Bfp16<rounding>;
  for (Word* at = words; at < words + count; at += TwoValues<pairs>::words) {
    // A block is split into its even and its odd depths, each in the same four lanes.
    Words even;
    Words odd;
    if constexpr (pairs) {
      TwoValues<true>::load(at, even, odd);
    } else {
      hn::LoadInterleaved2(words_tag, at, even, odd);
    }
    Ints exponent = hn::Max(Blocks::exponent_for(even), Blocks::exponent_for(odd));
    exponent = hn::Max(exponent, hn::Shuffle2301(exponent));
    exponent = hn::Max(exponent, hn::Shuffle1032(exponent));
    even = Blocks::quantised(even, exponent);
    odd = Blocks::quantised(odd, exponent);
    if constexpr (pairs) {
      TwoValues<true>::store(even, odd, at);
    } else {
      hn::StoreInterleaved2(even, odd, words_tag, at);
    }
  }
}

template <Rounding rounding, bool pairs>
void quantise_panel(Word* words, Index count) {
  using Blocks = Bfp16<rounding>;
  using Two = TwoValues<pairs>;
  for (Word* at = words; at < words + count; at += group_size / 2 * Two::words) {
    Words block[group_size];
    XDNA_GEMM_UNROLL
    for (Index k = 0; k < group_size; k += 2) Two::load(at + k / 2 * Two::words, block[k], block[k + 1]);
    const Ints exponent = Blocks::exponent_for(block);
    XDNA_GEMM_UNROLL
    for (Index k = 0; k < group_size; k += 2) {
      Two::store(Blocks::quantised(block[k], exponent), Blocks::quantised(block[k + 1], exponent),
                 at + k / 2 * Two::words);
    }
  }
}

template <Rounding rounding>
cpu::Quantisers quantisers(bool pairs) {
  if (pairs) return {quantise_tile<rounding, true>, quantise_panel<rounding, true>};
  return {quantise_tile<rounding, false>, quantise_panel<rounding, false>};
}

}  // namespace

cpu::Quantisers make_quantisers(Rounding rounding, bool pairs) {
  return rounding == Rounding::floor ? quantisers<Rounding::floor>(pairs)
                                     : quantisers<Rounding::ties_to_even>(pairs);
}

}  // namespace xdna_gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace xdna_gemm {

HWY_EXPORT(make_quantisers);

cpu::Quantisers cpu::quantisers_for(CpuTarget target, Rounding rounding, Index depth_per_word) {
  return XDNA_GEMM_FOR_TARGET(make_quantisers, target)(rounding, depth_per_word == 2);
}

}  // namespace xdna_gemm
#endif
