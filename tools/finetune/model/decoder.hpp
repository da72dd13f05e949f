// GPT-2's forward pass for generation: weights packed once, and a cache of each position's keys and values.
#pragma once

#include <span>
#include <vector>

#include "model/attention.hpp"
#include "model/layer_norm.hpp"
#include "model/parameters.hpp"
#include "xdna_gemm/context.hpp"

namespace gpt2 {

class Decoder {
 public:
  // `weights` must outlive the decoder, and not change.
  Decoder(const Parameters& weights, const xdna_gemm::Context& context);

  // Appends one or more tokens, and returns the logits of the next: [vocabulary], valid until the next call.
  // Throws if the sequence would outgrow the model's positions.
  std::span<const float> feed(std::span<const Token> tokens);

  Index length() const { return length_; }
  void reset() { length_ = 0; }

 private:
  struct Layer {
    xdna_gemm::PackedMatrix qkv;
    xdna_gemm::PackedMatrix attention_projection;
    xdna_gemm::PackedMatrix fc;
    xdna_gemm::PackedMatrix mlp_projection;
    Matrix<float> cache;  // [positions, 3 channels]: each position's query, key and value
  };

  const Parameters& weights_;
  xdna_gemm::Context context_;
  Attention attention_;
  std::vector<Layer> layers_;
  xdna_gemm::PackedMatrix unembedding_;
  Index length_ = 0;

  Matrix<float> residual_;
  Normalised normalised_;
  Matrix<float> attended_;
  Matrix<float> hidden_;
  Matrix<float> logits_;
};

}  // namespace gpt2
