// The conversion loop gives vectors that run over rows of the stored matrix, so each lane makes one block.
// Blocks gather in the L1 cache until they fill a *run*: 8 rows by panel_grain columns, which lie together.
#include "src/pack/panels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/pack/panels.cpp"
#include <hwy/foreach_target.h>

#include <cfenv>
#include <utility>

#include "src/dataflow/fused/fused.hpp"
#include "src/pack/bfp16-inl.hpp"
#include "src/pack/convert-inl.hpp"
#include "src/runtime/cache_flush.hpp"
#include "src/simd/dispatch.hpp"

HWY_BEFORE_NAMESPACE();
namespace xdna_gemm::HWY_NAMESPACE {
namespace {

using BytesTag = hn::Repartition<std::uint8_t, WordsTag>;
using Bytes = hn::Vec<BytesTag>;
constexpr BytesTag bytes_tag;

constexpr Index run_rows = 8;
constexpr Index subtile_bytes = run_rows * bfp16_block_bytes;
constexpr Index run_bytes = panel_grain / group_size * subtile_bytes;
constexpr Index strip_rows = 512;  // a run for each 8 of them makes 36 KiB

constexpr std::size_t offset_in_runs(std::size_t row) {
  return row / run_rows * run_bytes + row % run_rows * bfp16_block_bytes;
}

HWY_INLINE Words flushed(Words pairs) {
  const Halves bits = hn::BitCast(halves_tag, pairs);
  const auto tiny = hn::Eq(hn::And(bits, hn::Set(halves_tag, 0x7F80)), hn::Zero(halves_tag));
  return hn::BitCast(words_tag, hn::IfThenZeroElse(tiny, bits));
}

// No block tells one NaN from another, so a source in bf16 need only be flushed. To nearest, even that can
// wait for a block small enough to notice, whereas floor would take any negative subnormal to -1.
template <Rounding rounding>
struct BlockPairs : Bf16Pairs {
  static constexpr bool flushes = rounding == Rounding::floor;
  using Bf16Pairs::along_depth;
  using Bf16Pairs::along_lines;

  static HWY_INLINE Words along_depth(const Bf16* from) {
    const Words pairs = hn::BitCast(words_tag, hn::LoadU(halves_tag, &from->bits));
    return flushes ? flushed(pairs) : pairs;
  }
  static HWY_INLINE Words along_lines(const Bf16* from, Index stride) {
    const Words pairs = hn::Or(hn::ShiftRight<16>(load_f32_bits(from)), load_f32_bits(from + stride));
    return flushes ? flushed(pairs) : pairs;
  }
};

// Each 128 bits of `mantissas` are those of two blocks, from rows `first` and `first` + 1 of the four whose
// exponents are in the same place. Their 18 bytes take two stores that overlap.
template <int first, int... part>
HWY_INLINE void store_two_of_four(Words mantissas, Words exponents, std::uint8_t* runs,
                                  std::integer_sequence<int, part...> /*parts*/) {
  constexpr std::uint8_t z = 0x80;  // gives a zero
  constexpr std::uint8_t e = 4 * first;
  const Bytes tails = hn::BitCast(bytes_tag, mantissas);
  const Bytes heads = hn::Or(
      hn::TableLookupBytesOr0(
          tails, hn::Dup128VecFromValues(bytes_tag, z, 0, 1, 2, 3, 4, 5, 6, 7, z, 8, 9, 10, 11, 12, 13)),
      hn::TableLookupBytesOr0(
          hn::BitCast(bytes_tag, exponents),
          hn::Dup128VecFromValues(bytes_tag, e, z, z, z, z, z, z, z, z, e + 4, z, z, z, z, z, z)));
  const hn::Full128<std::uint8_t> tag;
  (hn::StoreU(hn::ExtractBlock<part>(tails), tag, runs + offset_in_runs(4 * part + first) + 2), ...);
  (hn::StoreU(hn::ExtractBlock<part>(heads), tag, runs + offset_in_runs(4 * part + first)), ...);
}

// The mantissas of two vectors of pairs, as each word's four bytes.
HWY_INLINE Words four_mantissas(const Words* pairs, Ints exponent) {
  const auto halves_of = [&](Words lower, Words upper) HWY_ATTR {
    return hn::OddEven(hn::BitCast(halves_tag, hn::ShiftLeft<16>(mantissa_in_lower_half(upper, exponent))),
                       hn::BitCast(halves_tag, mantissa_in_lower_half(lower, exponent)));
  };
  const Words upper_half = splat(0xFFFF0000U);
  const Halves even = halves_of(hn::ShiftLeft<16>(pairs[0]), hn::ShiftLeft<16>(pairs[1]));
  const Halves odd = halves_of(hn::And(pairs[0], upper_half), hn::And(pairs[1], upper_half));
  const Bytes bytes =
      hn::OddEven(hn::BitCast(bytes_tag, hn::ShiftLeft<8>(odd)), hn::BitCast(bytes_tag, even));
  return hn::BitCast(words_tag, bytes);
}

// One block for each lane of four vectors of pairs.
template <Rounding rounding>
HWY_INLINE void store_blocks(const Words* loaded, std::uint8_t* runs) {
  Words pairs[] = {loaded[0], loaded[1], loaded[2], loaded[3]};
  Ints exponent = Bfp16<rounding>::exponent_for_pairs(pairs);
  // From an exponent of 8, a subnormal is under half the block's unit.
  if (!BlockPairs<rounding>::flushes &&
      HWY_UNLIKELY(!hn::AllFalse(ints_tag, hn::Lt(exponent, splat(8 << 23))))) {
    XDNA_GEMM_UNROLL
    for (Words& pair : pairs) pair = flushed(pair);
    exponent = Bfp16<rounding>::exponent_for_pairs(pairs);
  }
  const Words first = four_mantissas(pairs, exponent);
  const Words last = four_mantissas(pairs + 2, exponent);
  const Words exponents = hn::ShiftRight<23>(hn::BitCast(words_tag, exponent));
  constexpr std::make_integer_sequence<int, lanes / 4> parts;
  store_two_of_four<0>(hn::InterleaveLower(words_tag, first, last), exponents, runs, parts);
  store_two_of_four<2>(hn::InterleaveUpper(words_tag, first, last), exponents, runs, parts);
}

// Never inlined, so that none of its arithmetic can move past a change of rounding mode.
template <Rounding rounding>
HWY_NOINLINE void pack_strip(InputView source, const OperandLayout& layout, Range rows, Range cols,
                             std::byte* buffer) {
  HWY_ALIGN_MAX std::uint8_t gathered[offset_in_runs(strip_rows)];
  const auto store = [&](Index row, Index word, const Words* square) HWY_ATTR {
    const Index in_run = 2 * word & (panel_grain - 1);  // columns
    std::uint8_t* const runs = gathered + offset_in_runs(row) + in_run / group_size * subtile_bytes;
    XDNA_GEMM_UNROLL
    for (Index i = 0; i < lanes / 4; ++i) store_blocks<rounding>(square + 4 * i, runs + i * subtile_bytes);
    const bool ends_runs = in_run + 2 * lanes == panel_grain && (row + lanes) % run_rows == 0;
    if (!ends_runs) return;
    for (Index first = row / run_rows * run_rows; first < row + lanes; first += run_rows) {
      const Index offset =
          fused::panel_offset(layout.cols, rows.begin + first, cols.begin + 2 * word - in_run);
      copy_past_cache(gathered + offset_in_runs(first), buffer + offset, run_bytes);
    }
  };
  convert<BlockPairs<rounding>, Along::lines>(source, rows.size(), cols.size() / 2, store);
}

}  // namespace

void pack_panels(InputView source, const OperandLayout& layout, Range rows, Range cols, std::byte* buffer) {
  const auto pack =
      layout.rounding == Rounding::floor ? pack_strip<Rounding::floor> : pack_strip<Rounding::ties_to_even>;
  const int callers_mode = std::fegetround();
  std::fesetround(layout.rounding == Rounding::floor ? FE_DOWNWARD : FE_TONEAREST);
  // A vector of fewer rows than a run must come back for the rest before it starts on the next run.
  const Index strip_cols = lanes < run_rows ? panel_grain : cols.size();
  for (Index row = 0; row < rows.size(); row += strip_rows) {
    for (Index col = 0; col < cols.size(); col += strip_cols) {
      pack(held_of(source, {row, row + strip_rows}, {col, col + strip_cols}), layout,
           rows.from(rows.begin + row, strip_rows), cols.from(cols.begin + col, strip_cols), buffer);
    }
  }
  std::fesetround(callers_mode);
}

}  // namespace xdna_gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace xdna_gemm {

HWY_EXPORT(pack_panels);

PackPanels pack_panels_for(CpuTarget target) { return XDNA_GEMM_FOR_TARGET(pack_panels, target); }

}  // namespace xdna_gemm
#endif
