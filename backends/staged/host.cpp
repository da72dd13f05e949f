#include "backends/staged/host.hpp"

#include <array>

#include "backends/staged/cache_flush.hpp"
#include "src/runtime/team.hpp"
#include "support/buffer.hpp"

namespace xdna_gemm::staged {

void Host::pack(InputView source, MatrixView<Bf16> padded) const {
  if (padded.col_stride != 1) return pack(source.transposed(), padded.transposed());
  // A piece is converted in the L1 cache. Its longer side follows the source, and it fills whole cache lines.
  constexpr Index piece_elements = 8 << 10;
  const bool transposes = source.col_stride() != 1;
  const Index piece_cols = transposes ? 64 : 2048;
  const Index piece_rows = piece_elements / piece_cols;
  const Index across = ceil_div(padded.cols, piece_cols);
  const Index down = ceil_div(padded.rows, piece_rows);
  run_team(threads_for_pass(padded.rows * padded.cols, threads_), [&](Teammate self) {
    alignas(cache_line_bytes) std::array<Bf16, piece_elements> converted;
    const Range share = self.share(across * down);
    for (Index i = share.begin; i < share.end; ++i) {
      const Range rows =
          Range{0, padded.rows}.from((transposes ? i % down : i / across) * piece_rows, piece_rows);
      const Range cols =
          Range{0, padded.cols}.from((transposes ? i / down : i % across) * piece_cols, piece_cols);
      const MatrixView<Bf16> piece = row_major(converted.data(), rows.size(), cols.size());
      pack_(
          source.block(rows.begin, cols.begin, std::clamp<Index>(source.rows() - rows.begin, 0, rows.size()),
                       std::clamp<Index>(source.cols() - cols.begin, 0, cols.size())),
          piece);
      for (Index row = 0; row < piece.rows; ++row)
        copy_past_cache(&piece(row, 0), &padded(rows.begin + row, cols.begin),
                        piece.cols * Index{sizeof(Bf16)});
    }
    end_copies_past_cache();
  });
}

void Host::finish(MatrixView<const float> sums, Index row, Index col, const Output& output) const {
  run_team(threads_for_pass(sums.rows * sums.cols, threads_), [&](Teammate self) {
    const Range share = self.share(sums.rows);
    finish_(sums.block(share.begin, 0, share.size(), sums.cols), row + share.begin, col, output);
  });
}

}  // namespace xdna_gemm::staged
