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

void pack_into_padded(InputView source, MatrixView<Bf16> padded) {
  if (padded.col_stride != 1) {
    source = source.transposed();
    padded = padded.transposed();
  }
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
