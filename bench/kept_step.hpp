// A training step's GEMMs as the fine-tuner makes them: the weights are kept, and dW is submitted, replaces
// the old gradient, and is awaited at the end.
#pragma once

#include "bench/calls.hpp"
#include "src/front/engine.hpp"

namespace xdna_gemm::bench {

class KeptStep {
 public:
  KeptStep(std::shared_ptr<detail::Engine> engine, std::span<const Call> calls);

  const Context& context() const { return context_; }

  // Of the products, and of refreshing every weight. Reading a band of weights first is not timed, since the
  // optimiser has just done that.
  double seconds() const;

 private:
  double refresh_seconds() const;

  Context context_;
  std::span<const Call> calls_;
  std::vector<KeptMatrix> kept_;
  std::vector<MatrixView<const float>> bands_;
};

}  // namespace xdna_gemm::bench
