// From tokens to the first rows of the residual stream, and back.
#pragma once

#include <span>

#include "model/parameters.hpp"

namespace gpt2 {

// Throws for a token beyond the vocabulary.
void check_tokens(const Config& config, std::span<const Token> tokens);

// `tokens` are sequences of `context`, each starting at `first_position`. Throws if they do not fit the
// model.
void embed(const Parameters& weights, std::span<const Token> tokens, Index context, Index first_position,
           Matrix<float>& residual);

// Adds to `gradients`.
void embed_backward(std::span<const Token> tokens, Index context, MatrixView<const float> d_residual,
                    Parameters& gradients, int threads);

}  // namespace gpt2
