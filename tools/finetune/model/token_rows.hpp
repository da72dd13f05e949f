// An adapter's own rows of the head, for tokens that the model never learned to give and that LoRA cannot
// reach. They take the place of the frozen rows, in a tied embedding too, as PEFT's trainable tokens do.
#pragma once

#include "model/parameters.hpp"

namespace finetune {

// Every function does nothing for a null adapter, or one with no such rows.

// They start as the model's. One that was never trained starts as that of `known_end`, at which the model
// does stop.
void start_token_rows(const Parameters& weights, Token known_end, Parameters& adapter);

// Puts their logits in place of the frozen rows'.
void token_rows_forward(const Parameters* adapter, MatrixView<const float> x, MatrixView<float> logits);

// Adds to `dx` and `gradients`, and zeroes these tokens in `d_logits`, so that the frozen head can take the
// rest.
void token_rows_backward(const Parameters* adapter, MatrixView<const float> x, MatrixView<float> d_logits,
                         MatrixView<float> dx, Parameters& gradients);

// The row that embeds `token`, or none. `adapter` may be its gradients.
std::span<float> embedding_row(const Parameters* adapter, Token token);

}  // namespace finetune
