// From tokens to the first rows of the residual stream, and back.
#pragma once

#include <span>

#include "model/parameters.hpp"

namespace finetune {

// Throws for a token beyond the vocabulary.
void check_token(const Config& config, Token token);

// `residual` has a row for each token. A model with learned positions adds them here.
void embed(const Parameters& weights, const Parameters* adapter, std::span<const Token> tokens,
           std::span<const Index> positions, MatrixView<float> residual);

// Adds to `gradients`.
void embed_backward(std::span<const Token> tokens, std::span<const Index> positions,
                    MatrixView<const float> d_residual, Parameters& gradients, int threads);

}  // namespace finetune
