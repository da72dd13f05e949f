// What the blocks of any architecture work with: the residual stream and its gradient, and the layers that
// read them. Every matrix has a row for each token.
#pragma once

#include <span>
#include <vector>

#include "model/attention.hpp"
#include "model/linears.hpp"
#include "model/loops.hpp"
#include "model/norm.hpp"
#include "model/rotary.hpp"

namespace finetune {

// What a block's backward pass needs from its forward pass, beside the queries, keys and values.
struct Saved {
  Normalised attention_input;
  Normalised queries;
  Normalised keys;
  Activation attended;
  Activation log_totals;  // [heads], of the softmax
  Normalised mlp_input;
  Activation pre_activation;  // of GELU; or of the gate, and beside it what the gate multiplies
  Activation hidden;          // GELU's output
};

class Pass {
 public:
  Pass(const Parameters& model, const Parameters* its_adapter, const Backends& backends);

  // Fills the residual stream. With a `cached` count there is one sequence, which goes on from so many
  // tokens.
  void begin(std::span<const Token> tokens, std::span<const Stretch> stretches, Index cached = 0);

  // Null while the weights are frozen.
  void set_weight_gradients(Parameters* gradients) { gradients_ = gradients; }

  Index tokens() const { return residual.view().rows; }

  // The rows of `qkv` that are not from the cache.
  MatrixView<float> new_rows(MatrixView<float> qkv) const {
    return rows_of(qkv, {qkv.rows - tokens(), qkv.rows});
  }

  // Of the residual stream. Each result is valid until the next of these two calls.
  MatrixView<float> normalised(const Norm& norm, Normalised& saved);
  MatrixView<float> normalised_again(const Norm& norm, const Normalised& saved);

  void norm_forward(MatrixView<const float> x, const Norm& norm, Normalised& saved, MatrixView<float> y);
  void norm_backward(const Normalised& saved, const Norm& norm, MatrixView<const float> dy,
                     MatrixView<float> dx);

  void head_forward(MatrixView<const float> x, MatrixView<float> logits);

  void turn(const Qkv& qkv, Rotary::Direction direction);
  MatrixView<float> attend(MatrixView<float> qkv, Saved& saved);
  MatrixView<float> attend_backward(MatrixView<float> qkv, const Saved& saved,
                                    MatrixView<const float> d_attended);

  template <class Body>
  void for_each_row(const Body& body) {
    profile.time(Phase::elementwise, [&] { parallel_for(tokens(), threads, body); });
  }

  const Parameters& weights;
  const Parameters* const adapter;  // or null
  const Config& config;
  const int threads;
  const AttentionShape attention_shape;
  Profile profile;
  Linears linears;
  std::vector<Index> positions;

  Activation residual;
  Activation d_residual;
  Activation d_branch;  // of whatever the layer in hand took in
  Activation wide;      // [mlp_channels], for a block's own use
  Activation d_wide;

 private:
  Attention attention_;
  Rotary rotary_;
  std::vector<Stretch> sequences_;
  Parameters* gradients_ = nullptr;
  Activation normalised_;
  Activation d_qkv_;
};

// `qkv` is [tokens, qkv_channels], after any cached rows. Forwards adds to the residual stream, and backwards
// to its gradient.
struct BlockCode {
  void (*forward)(Pass& pass, const Block& block, MatrixView<float> qkv, Saved& saved);
  void (*backward)(Pass& pass, const Block& block, MatrixView<float> qkv, const Saved& saved);
};

extern const BlockCode gpt2_block;
extern const BlockCode llama_block;

inline const BlockCode& block_code(const Config& config) {
  return config.is_gpt2() ? gpt2_block : llama_block;
}

}  // namespace finetune
