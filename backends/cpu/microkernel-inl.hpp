// The innermost loops: a block of sums in registers, fed by one tile of A and a few panels of B.

// Highway's form of include guard: once for each target.
#if defined(XDNA_GEMM_MICROKERNEL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef XDNA_GEMM_MICROKERNEL_INL
#undef XDNA_GEMM_MICROKERNEL_INL
#else
#define XDNA_GEMM_MICROKERNEL_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <type_traits>

#include "backends/cpu/kernels.hpp"
#include "src/front/epilogue-inl.hpp"

// Highway 1.2 also claims a native dot product for plain NEON, where it is emulated and needs a second sum.
#define XDNA_GEMM_MULTIPLIES_PAIRS (HWY_NATIVE_DOT_BF16 && HWY_TARGET != HWY_NEON_WITHOUT_AES)

HWY_BEFORE_NAMESPACE();
namespace xdna_gemm::HWY_NAMESPACE {

using cpu::Address;
using cpu::chunk_words;
using cpu::LineWalk;
using cpu::Strip;

// Sums, one vector for each panel and one broadcast must fit the registers: 24 + 3 + 1 of 32, or 12 + 2 + 1
// of 16.
inline constexpr bool has_32_registers = HWY_ARCH_ARM_A64 || lanes == 16;
inline constexpr Index tile_rows = has_32_registers ? 8 : 6;
inline constexpr Index tile_panels = has_32_registers ? 3 : 2;

// Emits nothing, but keeps each sum in one register. Left alone, GCC reorders an unrolled loop until sums
// spill, and puts results in the factors' registers, from where it must move them back.
template <class Factor>
HWY_INLINE Floats pinned(Floats sum, [[maybe_unused]] Factor a, [[maybe_unused]] Words b) {
#if HWY_ARCH_X86 && HWY_TARGET != HWY_EMU128
  asm volatile("" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#elif HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_EMU128
  asm volatile("" : "+w"(sum.raw) : "w"(a.raw), "w"(b.raw));
#endif
  return sum;
}

// For a factor that is used once, and that AVX-512 broadcasts from memory within the multiplication.
HWY_INLINE Floats pinned(Floats sum, Words b) { return pinned(sum, b, b); }

// The three multipliers. `load_b` reads what word `word` of A is to be multiplied by.

struct F32Multiplier {
  static constexpr Index a_depth_per_word = 1;
  static constexpr Index b_depth_per_word = 1;

  static HWY_INLINE Words load_b(const Word* panel, Index word) {
    return hn::Load(words_tag, panel + word * lanes);
  }

  static HWY_INLINE Floats add_product(Floats a, Words b, Floats sum) {
    return hn::MulAdd(a, hn::BitCast(floats_tag, b), sum);
  }
};

// A as f32 and B as pairs.
struct WideningMultiplier : F32Multiplier {
  static constexpr Index b_depth_per_word = 2;

  static HWY_INLINE Words load_b(const Word* panel, Index word) {
    // Makes each half a load of its own. Keeping the pairs for the second would spill sums on AVX2.
    if constexpr (!has_32_registers) asm volatile("" : "+r"(panel));
    const Words pairs = hn::Load(words_tag, panel + word / 2 * lanes);
    return word % 2 == 0 ? hn::ShiftLeft<16>(pairs) : hn::And(pairs, splat(0xFFFF0000U));
  }
};

#if XDNA_GEMM_MULTIPLIES_PAIRS
struct PairMultiplier : F32Multiplier {
  static constexpr Index a_depth_per_word = 2;
  static constexpr Index b_depth_per_word = 2;

  static HWY_INLINE Floats add_product(Floats a, Words b, Floats sum) {
    const hn::Repartition<hwy::bfloat16_t, FloatsTag> pairs;
    Floats unused = hn::Zero(floats_tag);  // only an emulated dot product needs a second sum
    return hn::ReorderWidenMulAccumulate(floats_tag, hn::BitCast(pairs, a), hn::BitCast(pairs, b), sum,
                                         unused);
  }
};
#endif

template <class Multiplier, Index rows, Index panels>
struct RegisterBlock {
  const Word* a;
  const Word* b;
  Index panel_words;
  Floats sums[rows][panels];

  template <class Visitor>
  HWY_INLINE void for_each(const Visitor& visit) {
    XDNA_GEMM_UNROLL
    for (Index r = 0; r < rows; ++r) {
      XDNA_GEMM_UNROLL
      for (Index p = 0; p < panels; ++p) visit(sums[r][p], r, p * lanes);
    }
  }

  HWY_INLINE void add_word(Index word) {
    Words from_b[panels];
    XDNA_GEMM_UNROLL
    for (Index p = 0; p < panels; ++p) {
      from_b[p] = Multiplier::load_b(b + p * panel_words, word);
      // From the L2 cache, eight lines ahead. It gains 5% on Intel's cores, and nothing on Zen.
      if (lanes == 16 && Multiplier::b_depth_per_word == 1)
        __builtin_prefetch(b + p * panel_words + word * lanes + 8 * chunk_words);
    }
    XDNA_GEMM_UNROLL
    for (Index r = 0; r < rows; ++r) {
      // As a float even if it is a pair: on Zen, an integer broadcast takes a turn on the arithmetic pipes.
      const Floats from_a = splat(hwy::BitCastScalar<float>(a[r * chunk_words + word]));
      XDNA_GEMM_UNROLL
      for (Index p = 0; p < panels; ++p)
        sums[r][p] = pinned(Multiplier::add_product(from_a, from_b[p], sums[r][p]), from_a, from_b[p]);
    }
  }

  // Moves on by `count` words of one chunk, rounded up to whole steps.
  template <Index step>
  HWY_INLINE void add_words(Index count) {
    for (Index done = 0; done < count; done += step) {
      XDNA_GEMM_UNROLL
      for (Index word = 0; word < step; ++word) add_word(word);
      a += step;
      b += step * lanes * Multiplier::a_depth_per_word / Multiplier::b_depth_per_word;
    }
  }

  HWY_INLINE void next_chunk() { a += (tile_rows - 1) * chunk_words; }
};

HWY_INLINE void prefetch_to_l2(Address line) {
  __builtin_prefetch(hwy::BitCastScalar<const void*>(line), 0, 2);
}

template <Index count>
HWY_INLINE void prefetch_floats(const float* first) {
  XDNA_GEMM_UNROLL
  for (Index i = 0; i < count; i += chunk_words) __builtin_prefetch(first + i);
  __builtin_prefetch(first + count - 1);
}

// The two ways to keep the memory system busy. Each multiplies a block's whole chunks.

// Requests the block's own part of C, and the strip's lines at an even pace.
template <class Multiplier>
class WalkPrefetcher {
 public:
  WalkPrefetcher(const Strip& strip, Index words) : requests_(*strip.requests), walk_(requests_.take_walk()) {
    if (requests_.lines() == 0) return;
    const Index turns = ceil_div(strip.panels, tile_panels) * std::max<Index>(1, words / chunk_words) *
                        (chunk_words / turn_words);
    lines_per_turn_ = std::min(ceil_div(requests_.lines(), turns) + 1, max_lines_per_turn);
  }

  template <Index rows, Index panels>
  HWY_INLINE void add_chunks(RegisterBlock<Multiplier, rows, panels>& block, Index chunks, const Strip& strip,
                             const float* c) {
    if (chunks == 0) return;
    LineWalk walk = walk_;  // in registers
    for (Index chunk = 0; chunk < chunks; ++chunk) {
      if (HWY_UNLIKELY(c != nullptr && chunk < rows / c_rows_per_chunk)) {
        XDNA_GEMM_UNROLL
        for (Index row = 0; row < c_rows_per_chunk; ++row)
          prefetch_floats<panels * lanes>(c + (c_rows_per_chunk * chunk + row) * strip.out.row_stride);
      }
      for (Index word = 0; word < chunk_words; word += turn_words) {
        if (HWY_UNLIKELY(walk.lines() > 0)) {  // in most turns all has been requested
          for (Index i = std::min(lines_per_turn_, walk.lines()); i > 0; --i) prefetch_to_l2(walk.take());
          if (walk.lines() == 0) walk = requests_.take_walk();
        }
        // A resident tile comes from the L3 cache, too slowly for the first block that reads it.
        const Address ahead = reinterpret_cast<Address>(block.a) +
                              (2 * tile_rows * chunk_words + word * (tile_rows - 1)) * sizeof(Word);
        XDNA_GEMM_UNROLL
        for (Index line = 0; line < turn_words / 2; ++line)
          __builtin_prefetch(hwy::BitCastScalar<const void*>(ahead + line * cache_line_bytes));
        // Only the block that does nearly all the work is worth unrolling in full.
        block.template add_words<rows == tile_rows && panels == tile_panels ? turn_words : 2>(turn_words);
      }
      block.next_chunk();
    }
    walk_ = walk;
  }

 private:
  // A word of f32 takes so little time that the instructions between turns count.
  static constexpr bool is_hurried = Multiplier::a_depth_per_word == 1;
  static constexpr Index turn_words = is_hurried ? 8 : 4;
  static constexpr Index c_rows_per_chunk = is_hurried && lanes == 16 ? 1 : 2;
  static constexpr Index max_lines_per_turn = 5 * turn_words / 4;

  cpu::Requests& requests_;
  LineWalk walk_;
  Index lines_per_turn_ = 0;
};

// Requests a line of the next slice of a stored B for each line that it reads of this one.
class SlicePrefetcher {
 public:
  SlicePrefetcher(const Strip& strip, Index /*words*/) : first_panel_(strip.next_b) {}

  template <class Multiplier, Index rows, Index panels>
  HWY_INLINE void add_chunks(RegisterBlock<Multiplier, rows, panels>& block, Index chunks, const Strip& strip,
                             const float* /*c*/) {
    constexpr Index words_per_line =
        chunk_words / lanes * Multiplier::b_depth_per_word / Multiplier::a_depth_per_word;
    const Address panel_bytes = strip.panel_words * sizeof(Word);
    const Address step = strip.next_b_step;
    Address line = first_panel_;
    for (Index chunk = 0; chunk < chunks; ++chunk) {
      for (Index word = 0; word < chunk_words; word += words_per_line, line += step) {
        XDNA_GEMM_UNROLL
        for (Index p = 0; p < panels; ++p) prefetch_to_l2(line + p * panel_bytes);
        block.template add_words<words_per_line>(words_per_line);
      }
      block.next_chunk();
    }
    first_panel_ += panels * panel_bytes;
  }

 private:
  Address first_panel_;
};

// The linear epilogue for a block that is not whole, from the sums that it has stored.
HWY_NOINLINE inline void finish_edge(const Strip& strip, Index first_col, Index width) {
  OutputCorner out = strip.out;
  out.col_stride = 1;
  const float* const sums = strip.sums;
  const Index stride = strip.sums_stride;
  const Index rows = strip.rows;
  const Index end = std::min(strip.cols, first_col + width);
  const auto finish_panel = [&](Index col, auto access) HWY_ATTR {
    for (Index row = 0; row < rows; ++row) {
      const Floats y = apply_linear(hn::Load(floats_tag, sums + row * stride + col), out, row, col, access);
      access.store(y, out.c + row * out.row_stride + col, 1);
    }
  };
  Index col = first_col;
  for (; col + lanes <= end; col += lanes) finish_panel(col, Contiguous{});
  if (col < end) finish_panel(col, Scattered{end - col});
}

template <class Multiplier, Index rows, Index panels, class Prefetcher>
HWY_NOINLINE HWY_FLATTEN void multiply_block(const Strip& strip, Index first_panel, Prefetcher& prefetcher) {
  const Index stride = strip.sums_stride;
  float* const sums = strip.sums + first_panel * lanes;
  float* const c = rows == tile_rows && strip.out.c != nullptr ? strip.out.c + first_panel * lanes : nullptr;

  RegisterBlock<Multiplier, rows, panels> block{strip.a, strip.b + first_panel * strip.panel_words,
                                                strip.panel_words};
  block.for_each([&](Floats& sum, Index row, Index col) HWY_ATTR {
    sum = strip.resume ? hn::Load(floats_tag, sums + row * stride + col) : hn::Zero(floats_tag);
  });

  const Index words = ceil_div(strip.depth, Multiplier::a_depth_per_word);
  prefetcher.add_chunks(block, words / chunk_words, strip, c);
  // The packers pad an odd word count with zeros, and adding zero changes no sum.
  block.template add_words<2>(words % chunk_words);

  if (c != nullptr && (first_panel + panels) * lanes <= strip.cols) {
    OutputCorner out = strip.out;
    out.col_stride = 1;
    block.for_each([&](Floats sum, Index row, Index col) HWY_ATTR {
      const Floats y = apply_linear(sum, out, row, first_panel * lanes + col, Contiguous{});
      hn::StoreU(y, floats_tag, c + row * out.row_stride + col);
    });
  } else {
    block.for_each([&](Floats sum, Index row, Index col)
                       HWY_ATTR { hn::Store(sum, floats_tag, sums + row * stride + col); });
    if (strip.out.c != nullptr) finish_edge(strip, first_panel * lanes, panels * lanes);
  }
}

// Takes the strip's panels from `panel` on, `width` at a time, and then what is left in narrower blocks.
template <class Multiplier, Index rows, Index width, class Prefetcher>
HWY_INLINE void multiply_panels(const Strip& strip, Index panel, Prefetcher& prefetcher) {
  // One panel alone has too few sums to keep the multipliers busy, so four go as two and two.
  const auto fits = [&](Index left) { return left >= width && !(width == 3 && left == 4); };
  for (; fits(strip.panels - panel); panel += width)
    multiply_block<Multiplier, rows, width>(strip, panel, prefetcher);
  if constexpr (width > 1)
    multiply_panels<Multiplier, rows, std::min(width - 1, tile_panels)>(strip, panel, prefetcher);
}

template <class Multiplier, class Prefetcher, Index rows = tile_rows>
void multiply_strip(const Strip& strip) {
  if constexpr (rows > 1) {
    if (strip.rows < rows) return multiply_strip<Multiplier, Prefetcher, rows - 1>(strip);
  }
  Prefetcher prefetcher(strip, strip.depth / Multiplier::a_depth_per_word);
  // Few rows take more panels of a stored B, or the chains of sums would be slower than the memory.
  constexpr bool wide = rows <= 2 && std::is_same_v<Prefetcher, SlicePrefetcher>;
  multiply_panels<Multiplier, rows, wide ? 2 * tile_panels : tile_panels>(strip, 0, prefetcher);
}

}  // namespace xdna_gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
