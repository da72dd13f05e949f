// The forward and backward passes of any architecture. Every product with a weight goes through the given
// backends; all the rest is f32 on the CPU. No result depends on the thread count.
#pragma once

#include <vector>

#include "model/batch.hpp"
#include "model/pass.hpp"

namespace finetune {

// Which activations wait for the backward pass.
enum class Keeps {
  nothing,       // there is no backward pass
  block_inputs,  // each block's forward pass is run again, with the same bits
  everything,
};

class Model {
 public:
  // The weights and the adapter must outlive the model, and may change between calls.
  Model(const Parameters& weights, const Backends& backends, const Parameters* adapter = nullptr,
        Keeps for_backward = Keeps::everything);

  // About how much memory the passes need for batches up to this size.
  static double activation_bytes(const Layout& trained, PassSize size, Keeps keeps);

  // For an NPU. The weights may then change only as their context's refresh() announces.
  void keep_weights() { pass_.linears.keep_weights(xdna_gemm::Changes::announced); }

  // [tokens, vocabulary], valid until the next call. The batch's targets are not read.
  MatrixView<const float> logits(const Batch& batch);

  // The mean cross-entropy of the scored positions, in nats.
  double loss(const Batch& batch);

  // The same, and `scale` times its gradient, which replaces `gradients` or, with `accumulate`, adds to them.
  // They are the adapter's if there is one, and else the weights'.
  double backward(const Batch& batch, Parameters& gradients, float scale = 1, bool accumulate = false);

  Profile& profile() { return pass_.profile; }

 private:
  struct Layer {
    Activation input;
    Activation qkv;
    Saved saved;
  };

  MatrixView<float> forward(const Batch& batch, Keeps keeps);
  void run_block(Index block, Layer& into);
  double score(const Batch& batch, MatrixView<const float> outputs, float gradient_scale,
               Parameters* gradients);
  void cross_entropy(std::span<const Token> targets, float scale, std::span<double> losses);

  Pass pass_;
  Keeps keeps_;
  std::vector<Layer> layers_;
  Normalised final_input_;
  Activation scored_;  // one slice of the scored rows; their gradient is in the next
  Activation d_scored_;
  Activation logits_;  // of that slice; their gradient replaces them
};

}  // namespace finetune
