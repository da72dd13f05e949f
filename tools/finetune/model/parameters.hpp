// One f32 for each of a model's parameters, in one array: the weights, their gradients or an optimiser's
// moments.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "model/config.hpp"
#include "src/runtime/buffer.hpp"

namespace gpt2 {

struct Linear {
  MatrixView<float> weight;  // [out, in]
  std::span<float> bias;     // [out]
};

struct Norm {
  std::span<float> gain;  // [channels]
  std::span<float> bias;
};

struct Block {
  Norm attention_norm;
  Linear qkv;
  Linear attention_projection;
  Norm mlp_norm;
  Linear fc;
  Linear mlp_projection;
};

// A parameter as a Hugging Face checkpoint has it. Those store linear weights as [in, out], so such a view is
// a transposed one.
struct NamedTensor {
  std::string name;  // such as "h.0.attn.c_attn.weight": without the "transformer." prefix
  MatrixView<float> view;
  bool is_vector = false;  // one dimension in a file, and one row here
};

class Parameters {
 public:
  // All zeros.
  explicit Parameters(const Config& config);

  // The length of values(), without allocating them.
  static Index count(const Config& config);

  const Config& config() const { return config_; }
  const std::vector<NamedTensor>& tensors() const { return tensors_; }

  // As they lie in values(), end to end. A vector is one row.
  const std::vector<MatrixView<float>>& matrices() const { return matrices_; }

  // Every tensor, and padding that stays zero.
  std::span<float> values() { return {values_.data<float>(), size_}; }
  std::span<const float> values() const { return {values_.data<float>(), size_}; }

  MatrixView<float> token_embedding;     // [padded vocabulary, channels]; also the logits' weight
  MatrixView<float> position_embedding;  // [positions, channels]
  std::vector<Block> blocks;
  Norm final_norm;

 private:
  Config config_;
  std::size_t size_;
  xdna_gemm::Buffer values_;
  std::vector<NamedTensor> tensors_;
  std::vector<MatrixView<float>> matrices_;
};

}  // namespace gpt2
