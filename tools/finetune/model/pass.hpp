// What a block works with: the residual stream and its gradient, and the layers that read them. Every matrix
// has a row for each token.
#pragma once

#include <span>
#include <vector>

#include "model/attention.hpp"
#include "model/linears.hpp"
#include "model/loops.hpp"
#include "model/norm.hpp"
#include "model/rotary.hpp"

namespace finetune {

// What a block's backward pass needs from its forward pass, beside the queries, keys and values. A norm that
// the block lacks leaves its part empty.
struct Saved {
  Normalised attention_input;
  Normalised queries;
  Normalised keys;
  Activation attended;
  Activation log_totals;  // of the softmax, for each head
  Normalised attention_output;
  Normalised mlp_input;
  Activation pre_activation;  // fc's output
  Activation activated;       // only if there is no gate
  Normalised mlp_output;
};

// What every block uses in turn. Each d_x is the gradient of x.
struct Scratch {
  Activation normalised;  // the residual stream, as a layer takes it in
  Activation gated;       // a gated MLP's activation
  Activation branch;      // what half a block adds to the residual stream, if it cannot be added at once
  Activation d_branch;
  Activation d_activated;
  Activation d_attended;
  Activation d_qkv;
  Activation d_normalised;
};

class Pass {
 public:
  Pass(const Parameters& model, const Parameters* its_adapter, const Backends& backends);

  // Fills the residual stream. With a `cached` count there is one sequence, which goes on from so many
  // tokens.
  void begin(std::span<const Token> tokens, std::span<const Stretch> stretches, Index cached = 0);

  // Whether the keys of a sequence of one length serve it at another.
  bool keeps_keys(Index length, Index new_length) const;

  // Null while the weights are frozen.
  void set_weight_gradients(Parameters* gradients) { gradients_ = gradients; }

  Index tokens() const { return residual.view().rows; }

  // Of the residual stream, in scratch.normalised.
  MatrixView<float> normalised(const Norm& norm, Normalised& saved);
  MatrixView<float> normalised_again(const Norm& norm, const Normalised& saved);

  void norm_forward(MatrixView<const float> x, const Norm& norm, Normalised& saved, MatrixView<float> y);
  void norm_backward(const Normalised& saved, const Norm& norm, MatrixView<const float> dy,
                     MatrixView<float> dx);

  // What the head takes in. The second goes from its gradient, in scratch.d_normalised, to the residual's.
  MatrixView<float> outputs(Normalised& saved);
  void outputs_backward(const Normalised& saved);

  void head_forward(MatrixView<const float> x, MatrixView<float> logits);

  void turn(const AttentionDescription& attention, const Qkv& qkv, Rotary::Direction direction);
  MatrixView<float> attend(const AttentionDescription& attention, MatrixView<float> qkv, Saved& saved,
                           KeyCache* cache);

  // From scratch.d_attended to scratch.d_qkv.
  MatrixView<float> attend_backward(const AttentionDescription& attention, MatrixView<float> qkv,
                                    const Saved& saved);

  template <class Body>
  void for_each_row(const Body& body) {
    profile.time(Phase::elementwise, [&] { parallel_for(tokens(), threads, body); });
  }

  const Parameters& weights;
  const Parameters* const adapter;  // or null
  const Config& config;
  const int threads;
  Profile profile;
  Linears linears;
  std::vector<Index> positions;

  Activation residual;
  Activation d_residual;
  Scratch scratch;

 private:
  void scale_as_logits(MatrixView<float> matrix);

  Attention attention_;
  std::vector<Rotary> rotaries_;
  std::vector<Stretch> sequences_;
  std::vector<Index> lengths_;  // of each row's sequence
  Parameters* gradients_ = nullptr;
};

// `qkv` is the output of the block's layer of that name. Forwards adds to the residual
// stream, and backwards to its gradient. That uses `saved` up.
void block_forward(Pass& pass, Index block, MatrixView<float> qkv, Saved& saved, KeyCache* cache = nullptr);
void block_backward(Pass& pass, Index block, MatrixView<float> qkv, const Saved& saved);

}  // namespace finetune
