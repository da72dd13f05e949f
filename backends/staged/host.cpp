#include "backends/staged/host.hpp"

#include "src/runtime/team.hpp"

namespace xdna_gemm::staged {

void Host::pack(InputView source, MatrixView<Bf16> padded) const {
  if (padded.col_stride != 1) return pack(source.transposed(), padded.transposed());
  // A transposition reads down this many rows of the result at a time, which must stay in the cache.
  constexpr Index band_rows = 256;
  constexpr Index grain = 16;
  run_team(threads_for_pass(padded.rows * padded.cols, threads_), [&](Teammate self) {
    const Range share = self.share(padded.rows, grain);
    for (Index row = share.begin; row < share.end; row += band_rows) {
      const Index height = share.from(row, band_rows).size();
      const Index filled = std::clamp<Index>(source.rows() - row, 0, height);
      pack_(source.block(row, 0, filled, source.cols()), padded.block(row, 0, filled, padded.cols));
      for (Index blank = row + filled; blank < row + height; ++blank)
        std::fill_n(&padded(blank, 0), padded.cols, Bf16{});
    }
  });
}

void Host::finish(MatrixView<const float> sums, Index row, Index col, const Output& output) const {
  run_team(threads_for_pass(sums.rows * sums.cols, threads_), [&](Teammate self) {
    const Range share = self.share(sums.rows);
    finish_(sums.block(share.begin, 0, share.size(), sums.cols), row + share.begin, col, output);
  });
}

}  // namespace xdna_gemm::staged
