// Reads a model a tensor at a time, with its adapter merged in, and arranged as llama.cpp wants it.
#pragma once

#include <map>
#include <optional>
#include <span>

#include "gguf/architecture.hpp"
#include "run/model_flags.hpp"
#include "support/stored_tensors.hpp"
#include "train/merge.hpp"

namespace finetune {

class TensorSource {
 public:
  // Throws unless the model's files hold just what `tensors` are made of.
  TensorSource(const ModelText& model, std::span<const GgufTensor> tensors);

  Matrix<float> read(const GgufTensor& tensor);  // all of its module's rows, whatever its part

 private:
  const Config& config_;
  std::optional<Parameters> adapter_;
  std::optional<AdapterMerger> merger_;
  xdna_gemm::StoredTensors stored_;
  std::optional<xdna_gemm::StoredTensors::Entry> tied_head_;
  std::map<std::string, xdna_gemm::StoredTensors::Entry> entries_;
};

}  // namespace finetune
