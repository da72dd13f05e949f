// The host's share of a launch: into the array's buffers and back out, threaded.
#pragma once

#include "src/front/output.hpp"
#include "src/pack/padded.hpp"

namespace xdna_gemm::staged {

class Host {
 public:
  Host(CpuTarget target, int threads)
      : pack_(pack_padded_for(target)), finish_(finish_for(target)), threads_(threads) {}

  // As pack_padded.
  void pack(InputView source, MatrixView<Bf16> padded) const;

  // As Finish.
  void finish(MatrixView<const float> sums, Index row, Index col, const Output& output) const;

 private:
  PackPadded pack_;
  Finish finish_;
  int threads_;
};

}  // namespace xdna_gemm::staged
