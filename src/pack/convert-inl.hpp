// The one conversion loop behind every packer: round, zero-pad and, where needed, transpose in a single pass.
//
// A source is seen as lines x depth (A's rows by K, or B's columns by K). Its result is made of 32-bit words,
// each holding one or two consecutive depths of one line. The loop works on squares of `lanes` lines by
// `lanes` words, and hands each square to a store function that knows the destination's layout.

// Highway's form of include guard: once for each target.
#if defined(XDNA_GEMM_CONVERT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef XDNA_GEMM_CONVERT_INL
#undef XDNA_GEMM_CONVERT_INL
#else
#define XDNA_GEMM_CONVERT_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "src/simd/vectors-inl.hpp"
#include "xdna_gemm/matrix.hpp"

HWY_BEFORE_NAMESPACE();
namespace xdna_gemm::HWY_NAMESPACE {

// What the lanes of a vector run over.
enum class Along { depth, lines };

HWY_INLINE Words load_f32_bits(const float* from) {
  return hn::BitCast(words_tag, hn::LoadU(floats_tag, from));
}

HWY_INLINE Words load_f32_bits(const Bf16* from) {
  const hn::Rebind<std::uint16_t, WordsTag> narrow;
  return hn::ShiftLeft<16>(hn::PromoteTo(words_tag, hn::LoadU(narrow, &from->bits)));
}

// to_bf16 on each lane, with the result in the upper half and zeros below: the same value as an f32.
HWY_INLINE Words round_to_bf16(Words bits) {
  const Words odd = hn::And(hn::ShiftRight<16>(bits), splat(1U));
  const Words nearest = hn::Add(hn::Add(bits, splat(0x7FFFU)), odd);
  const auto nan = hn::RebindMask(words_tag, hn::IsNaN(hn::BitCast(floats_tag, bits)));
  const auto tiny = hn::Eq(hn::And(bits, splat(0x7F800000U)), hn::Zero(words_tag));
  const Words kept = hn::IfThenElse(tiny, splat(0x80000000U), splat(0xFFFF0000U));
  return hn::And(hn::IfThenElse(nan, hn::Or(bits, splat(0x00400000U)), nearest), kept);
}

// The f32 values of `first` and then `second`, as bf16.
HWY_INLINE Halves narrow_to_bf16(Words first, Words second) {
#if HWY_ARCH_X86 && HWY_NATIVE_DOT_BF16  // VCVTNE2PS2BF16 is the contract's rounding, flush included
  const hn::Repartition<hwy::bfloat16_t, WordsTag> narrow;
  return hn::BitCast(halves_tag, hn::OrderedDemote2To(narrow, hn::BitCast(floats_tag, first),
                                                      hn::BitCast(floats_tag, second)));
#else
  return hn::ConcatOdd(halves_tag, hn::BitCast(halves_tag, round_to_bf16(second)),
                       hn::BitCast(halves_tag, round_to_bf16(first)));
#endif
}

// The three encodings. `along_depth` reads consecutive depths of one line; `along_lines` reads one word's
// depths of consecutive lines, whose depths lie `stride` apart.

template <bool rounded>
struct F32Words {
  static constexpr Index depth_per_word = 1;

  template <class T>
  static HWY_INLINE Words along_depth(const T* from) {
    return rounded ? round_to_bf16(load_f32_bits(from)) : load_f32_bits(from);
  }

  template <class T>
  static HWY_INLINE Words along_lines(const T* from, Index /*stride*/) {
    return along_depth(from);
  }
};
using PlainF32 = F32Words<false>;
using RoundedF32 = F32Words<true>;

// The even depth is in the lower half, so that a line's words are a plain array of bf16.
struct Bf16Pairs {
  static constexpr Index depth_per_word = 2;

  static HWY_INLINE Words along_depth(const float* from) {
    return hn::BitCast(words_tag, narrow_to_bf16(load_f32_bits(from), load_f32_bits(from + lanes)));
  }

  static HWY_INLINE Words along_depth(const Bf16* from) {
    const Halves bits = hn::LoadU(halves_tag, &from->bits);
    const Halves sign = hn::And(bits, hn::Set(halves_tag, 0x8000));
    const hn::RebindToSigned<HalvesTag> ints;
    const auto magnitude = hn::BitCast(ints, hn::Xor(bits, sign));
    const auto tiny = hn::RebindMask(halves_tag, hn::Lt(magnitude, hn::Set(ints, 0x0080)));
    const auto nan = hn::RebindMask(halves_tag, hn::Gt(magnitude, hn::Set(ints, 0x7F80)));
    const Halves quiet = hn::Or(bits, hn::IfThenElseZero(nan, hn::Set(halves_tag, 0x0040)));
    return hn::BitCast(words_tag, hn::IfThenElse(tiny, sign, quiet));
  }

  template <class T>
  static HWY_INLINE Words along_lines(const T* from, Index stride) {
    const Words even = load_f32_bits(from);
    const Words odd = load_f32_bits(from + stride);
    if constexpr (HWY_ARCH_X86 && HWY_NATIVE_DOT_BF16) {
      const Halves both = narrow_to_bf16(even, odd);
      const Halves lane = hn::Iota(halves_tag, 0);
      const Halves half = hn::OddEven(hn::Set(halves_tag, lanes), hn::Zero(halves_tag));
      const auto interleave = hn::IndicesFromVec(halves_tag, hn::Add(hn::ShiftRight<1>(lane), half));
      return hn::BitCast(words_tag, hn::TableLookupLanes(both, interleave));
    } else {
      return hn::Or(hn::ShiftRight<16>(round_to_bf16(even)), round_to_bf16(odd));
    }
  }
};

// Steps from run to run. Left to see a loop's addresses, GCC works them all out beforehand, and spills them.
template <class T>
HWY_INLINE const T* stepped(const T* run, Index stride) {
  run += stride;
  asm("" : "+r"(run));
  return run;
}

// Converts the square whose corner is `from`, contiguous along `source` with `stride` between its runs.
template <class Encoding, Along source, Along result, class T, class Store>
HWY_INLINE void convert_square(const T* from, Index stride, Index line, Index word, const Store& store) {
  Words square[lanes];
  XDNA_GEMM_UNROLL
  for (Index i = 0; i < lanes; ++i) {
    if (i > 0) from = stepped(from, source == Along::depth ? stride : Encoding::depth_per_word * stride);
    square[i] = source == Along::depth ? Encoding::along_depth(from) : Encoding::along_lines(from, stride);
  }
  if constexpr (source != result) transpose(square);
  store(line, word, square);
}

// Into the L2 cache.
template <Index run_count, Index length, class T>
HWY_INLINE void request_runs(const T* from, Index stride) {
  XDNA_GEMM_UNROLL
  for (Index run = 0; run < run_count; ++run) {
    if (run > 0) from = stepped(from, stride);
    __builtin_prefetch(from, 0, 2);
    if (length * sizeof(T) > 64) __builtin_prefetch(from + length / 2, 0, 2);
  }
}

// Copies what `runs` holds from (first_run, first) on into a `run_count` x `length` array, with zeros beyond.
template <Index run_count, Index length, class T>
HWY_NOINLINE void gather_edge(MatrixView<const T> runs, Index first_run, Index first, T* edge) {
  using Bits = hwy::UnsignedFromSize<sizeof(T)>;
  const hn::Rebind<Bits, WordsTag> tag;
  const Index height = std::min(run_count, runs.rows - first_run);
  const Index width = std::min(length, runs.cols - first);
  for (Index at = 0; at < length; at += lanes) {
    Bits* const to = reinterpret_cast<Bits*>(edge + at);
    Index run = 0;
    if (runs.col_stride == 1 && at < width) {
      const Bits* const from = reinterpret_cast<const Bits*>(runs.data + first + at);
      for (; run < height; ++run)
        hn::StoreU(hn::LoadN(tag, from + (first_run + run) * runs.row_stride, width - at), tag,
                   to + run * length);
    }
    for (; run < run_count; ++run) hn::StoreU(hn::Zero(tag), tag, to + run * length);
  }
  for (Index run = 0; runs.col_stride != 1 && run < height; ++run) {
    for (Index i = 0; i < width; ++i) edge[run * length + i] = runs(first_run + run, first + i);
  }
}

// Walks the squares in the source's own order.
template <class Encoding, Along source, Along result, class T, class Store>
HWY_NOINLINE HWY_FLATTEN void convert_squares(MatrixView<const T> matrix, Index lines, Index words,
                                              const Store store) {
  constexpr bool by_line = source == Along::depth;
  constexpr Index square_depth = lanes * Encoding::depth_per_word;
  constexpr Index run_count = by_line ? lanes : square_depth;
  constexpr Index length = by_line ? square_depth : lanes;
  const MatrixView<const T> runs = by_line ? matrix : matrix.transposed();
  const Index depth = words * Encoding::depth_per_word;
  constexpr Index cache_line_elements = 64 / sizeof(T);
  HWY_ALIGN T edge[run_count * length];

  for (Index run = 0; run < (by_line ? lines : depth); run += run_count) {
    const Index whole = runs.col_stride == 1 && run + run_count <= runs.rows ? runs.cols : 0;
    for (Index at = 0; at < (by_line ? depth : lines); at += length) {
      const bool inside = at + length <= whole;
      // Runs of a block are short and far apart, which the hardware's own prefetcher does not follow.
      if (at % cache_line_elements == 0 && inside && run + 2 * run_count <= runs.rows)
        request_runs<run_count, length>(&runs(run + run_count, at), runs.row_stride);
      if (HWY_UNLIKELY(!inside)) gather_edge<run_count, length>(runs, run, at, edge);
      convert_square<Encoding, source, result>(inside ? &runs(run, at) : edge,
                                               inside ? runs.row_stride : length, by_line ? run : at,
                                               (by_line ? at : run) / Encoding::depth_per_word, store);
    }
  }
}

// Calls store(line, word, square) for `lines` x `words`, each rounded up to whole squares. What lies beyond
// the source is zero. A square is `lanes` vectors that run along `result`, from its corner at (line, word).
template <class Encoding, Along result, class Store>
void convert(InputView source, Index lines, Index words, const Store& store) {
  source.visit([&](auto matrix) HWY_ATTR {
    if (matrix.cols == 1) matrix.col_stride = max_dimension;  // a stride that is never stepped says nothing
    if (matrix.rows == 1) matrix.row_stride = max_dimension;
    if (std::abs(matrix.col_stride) <= std::abs(matrix.row_stride)) {
      convert_squares<Encoding, Along::depth, result>(matrix, lines, words, store);
    } else {
      convert_squares<Encoding, Along::lines, result>(matrix, lines, words, store);
    }
  });
}

// Into panels one vector wide, each [word][lanes] and `panel_words` after the last.
template <class Encoding>
void convert_to_panels(InputView source, Index lines, Index words, std::uint32_t* panels, Index panel_words) {
  convert<Encoding, Along::lines>(
      source, lines, words, [=](Index line, Index word, const Words* square) HWY_ATTR {
        std::uint32_t* const to = panels + line / lanes * panel_words + word * lanes;
        XDNA_GEMM_UNROLL
        for (Index i = 0; i < lanes; ++i) hn::Store(square[i], words_tag, to + i * lanes);
      });
}

}  // namespace xdna_gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
