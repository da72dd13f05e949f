// The thin products of LoRA's adapters, in f32. At the usual ranks memory is their limit, so each large
// matrix is read once, for all the adapters that share it. At high ranks they are plain GEMMs.
#pragma once

#include <span>
#include <vector>

#include "model/activation.hpp"
#include "model/parameters.hpp"
#include "xdna_gemm/context.hpp"

namespace finetune {

// `adapters` are those of one Linear, in order, and have one rank. `low` is [tokens, adapters x rank].
class AdapterProducts {
 public:
  // It takes its threads and its instruction set from `like`.
  AdapterProducts(float scale, const xdna_gemm::Context& like);
  ~AdapterProducts();

  // low = scale x A^T, and y = low B^T, or y += that. Columns with no adapter count as zeros.
  void forward(std::span<const Module> adapters, MatrixView<const float> x, Activation& low,
               MatrixView<float> y, bool adds);

  // Adds to dx. `gradients` match the adapters, and are replaced or added to.
  void backward(std::span<const Module> adapters, MatrixView<const float> x, MatrixView<const float> low,
                MatrixView<const float> dy, MatrixView<float> dx, std::span<const Module> gradients,
                bool adds);

 private:
  class Worker;

  void forward_by_gemms(std::span<const Module> adapters, MatrixView<const float> x, MatrixView<float> low,
                        MatrixView<float> y, bool adds) const;
  void backward_by_gemms(std::span<const Module> adapters, MatrixView<const float> x,
                         MatrixView<const float> low, MatrixView<const float> dy, MatrixView<float> dx,
                         std::span<const Module> gradients, bool adds);

  float scale_;
  int threads_;
  xdna_gemm::Context f32_;
  std::vector<Worker> workers_;
  Activation d_a_;  // what each part of the tokens adds to the gradients
  Activation d_b_;
  Activation d_low_;  // of one adapter, for the GEMMs
};

}  // namespace finetune
