#include "src/pack/padded.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/pack/padded.cpp"
#include <hwy/foreach_target.h>

#include "src/pack/convert-inl.hpp"
#include "src/simd/dispatch.hpp"

HWY_BEFORE_NAMESPACE();
namespace xdna_gemm::HWY_NAMESPACE {

HWY_NOINLINE void store_row_end(Words pairs, std::uint16_t* to, Index count) {
  hn::StoreN(hn::BitCast(halves_tag, pairs), halves_tag, to, count);
}

// With nothing to transpose, reading one row at a time is what the hardware's prefetcher follows best.
template <class T>
void convert_whole_rows(MatrixView<const T> source, MatrixView<Bf16> padded) {
  for (Index row = 0; row < source.rows; ++row) {
    const T* const from = &source(row, 0);
    std::uint16_t* const to = &padded(row, 0).bits;
    for (Index col = 0; col < source.cols; col += 2 * lanes)
      hn::StoreU(hn::BitCast(halves_tag, Bf16Pairs::along_depth(from + col)), halves_tag, to + col);
  }
}

void pack_into_padded(InputView source, MatrixView<Bf16> padded) {
  if (padded.col_stride != 1) {
    source = source.transposed();
    padded = padded.transposed();
  }
  const bool has_no_padding = source.rows() == padded.rows && source.cols() == padded.cols;
  if (has_no_padding && !source.empty() && source.col_stride() == 1 && source.cols() % (2 * lanes) == 0)
    return source.visit([&](auto rows) HWY_ATTR { convert_whole_rows(rows, padded); });
  const auto store = [padded](Index first_row, Index word, const Words* square) HWY_ATTR {
    const Index room = padded.cols - 2 * word;
    XDNA_GEMM_UNROLL
    for (Index i = 0; i < lanes; ++i) {
      if (HWY_UNLIKELY(first_row + i >= padded.rows)) return;
      std::uint16_t* const to = &padded.data[(first_row + i) * padded.row_stride + 2 * word].bits;
      if (HWY_LIKELY(room >= 2 * lanes)) {
        hn::StoreU(hn::BitCast(halves_tag, square[i]), halves_tag, to);
      } else {
        store_row_end(square[i], to, room);
      }
    }
  };
  convert<Bf16Pairs, Along::depth>(source, padded.rows, ceil_div(padded.cols, 2), store);
}

}  // namespace xdna_gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace xdna_gemm {

HWY_EXPORT(pack_into_padded);

PackPadded pack_padded_for(CpuTarget target) { return XDNA_GEMM_FOR_TARGET(pack_into_padded, target); }

}  // namespace xdna_gemm
#endif
