// GPT-2's forward and backward passes. Every product with a weight goes through the given context; all the
// rest is f32 on the CPU. No result depends on the thread count.
#pragma once

#include <span>
#include <vector>

#include "model/attention.hpp"
#include "model/layer_norm.hpp"
#include "model/parameters.hpp"
#include "model/profile.hpp"
#include "xdna_gemm/context.hpp"

namespace gpt2 {

// Sequences of equal length, end to end, and the token that follows each position.
struct Batch {
  std::span<const Token> inputs;
  std::span<const Token> targets;
  Index context = 0;  // tokens in one sequence
};

class Model {
 public:
  // `weights` must outlive the model, and may change between calls.
  Model(const Parameters& weights, const xdna_gemm::Context& context);

  // About how much memory the passes need for a batch of so many tokens.
  static double activation_bytes(const Config& config, Index tokens, bool backward);

  // [tokens, vocabulary], valid until the next call. The batch's targets are not read.
  MatrixView<const float> logits(const Batch& batch);

  // The mean cross-entropy, in nats.
  double loss(const Batch& batch);

  // The same, and `scale` times its gradient, which replaces `gradients` or, with `accumulate`, adds to them.
  double backward(const Batch& batch, Parameters& gradients, float scale = 1, bool accumulate = false);

  Profile profile;

 private:
  // What a block's backward pass needs from its forward pass. Each has a row for every token.
  struct Saved {
    Normalised attention_input;
    Matrix<float> qkv;  // [3 channels]
    Matrix<float> attended;
    Normalised mlp_input;
    Matrix<float> pre_gelu;  // [mlp_channels]
    Matrix<float> hidden;    // [mlp_channels]
  };

  // The weights' gradients, which nothing needs until the pass has ended.
  using InFlight = std::vector<xdna_gemm::Pending>;

  void forward(const Batch& batch, bool saves);
  void block_forward(const Block& block, Index context, Saved& saved);
  void block_backward(const Block& block, const Block& gradient, Index context, const Saved& saved,
                      InFlight& in_flight);
  void linear_forward(const Matrix<float>& x, const Linear& layer, Matrix<float>& y,
                      xdna_gemm::Epilogue epilogue = {});
  void linear_backward(const Matrix<float>& x, const Linear& layer, const Matrix<float>& dy,
                       const Linear& gradient, Matrix<float>& dx, InFlight& in_flight);
  void norm_forward(const Norm& norm, Normalised& result);
  void norm_backward(const Normalised& saved, const Norm& norm, const Norm& gradient);
  double cross_entropy_of(const Batch& batch, float gradient_scale);

  const Parameters& weights_;
  const Config& config_;
  xdna_gemm::Context context_;
  int threads_;
  Attention attention_;
  bool accumulates_ = false;

  Matrix<float> residual_;  // [channels]
  std::vector<Saved> saved_;
  Normalised final_input_;
  Matrix<float> logits_;  // [padded vocabulary]; their gradient replaces them

  Matrix<float> d_residual_;
  Matrix<float> d_branch_;  // [channels], of whatever the layer in hand took in
  Matrix<float> d_qkv_;
  Matrix<float> d_hidden_;
};

}  // namespace gpt2
