// The host's share of a launch: into the array's buffers and back out, threaded.
#pragma once

#include "src/front/output.hpp"
#include "src/pack/operand_packer.hpp"

namespace xdna_gemm::staged {

class Host {
 public:
  Host(CpuTarget target, int threads)
      : packer_(target, threads), finish_(finish_for(target)), threads_(threads) {}

  const OperandPacker& packer() const { return packer_; }

  // As Finish.
  void finish(MatrixView<const float> sums, Index row, Index col, const Output& output) const;

 private:
  OperandPacker packer_;
  Finish finish_;
  int threads_;
};

}  // namespace xdna_gemm::staged
