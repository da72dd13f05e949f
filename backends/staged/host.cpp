#include "backends/staged/host.hpp"

#include "src/runtime/team.hpp"

namespace xdna_gemm::staged {

void Host::finish(MatrixView<const float> sums, Index row, Index col, const Output& output) const {
  run_team(threads_for_pass(sums.rows * sums.cols, threads_), [&](Teammate self) {
    const Range share = self.share(sums.rows);
    finish_(sums.block(share.begin, 0, share.size(), sums.cols), row + share.begin, col, output);
  });
}

}  // namespace xdna_gemm::staged
