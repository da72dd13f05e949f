// A GPT-2 checkpoint, seen as the B operands of a training step.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "xdna_gemm/matrix.hpp"
#include "xdna_gemm/safetensors.hpp"
#include "xdna_gemm/workload.hpp"

namespace xdna_gemm::cli {

// A matrix as it is stored, and whether the product takes its transpose.
struct StoredOperand {
  Matrix<float> stored;
  bool transposed = false;

  MatrixView<const float> view() const { return transposed ? stored.transposed() : stored.view(); }
};

class Gpt2Weights {
 public:
  // Takes a safetensors file, or a folder with model.safetensors. Throws unless it holds GPT-2's matrices.
  Gpt2Weights(const std::filesystem::path& path, Index tokens);

  const Gpt2Shape& model() const { return model_; }

  // The name of one of a role's `calls` tensors.
  std::string name(Layer layer, Index index) const;

  // B of a forward or dX product, with zeros for the padding of the vocabulary.
  StoredOperand read(const Role& role, Index index) const;

 private:
  const std::vector<Index>& matrix_shape(const std::string& name) const;

  SafetensorsReader reader_;
  std::string prefix_;
  Gpt2Shape model_;
};

}  // namespace xdna_gemm::cli
