#include "model/embedding.hpp"

#include "model/loops.hpp"
#include "model/rows.hpp"

namespace gpt2 {

void check_tokens(const Config& config, std::span<const Token> tokens) {
  for (const Token token : tokens) {
    if (token < 0 || token >= config.vocabulary) {
      fail(ErrorCode::invalid_argument,
           "token {} is beyond the model's vocabulary of {}: use the model's own tokenizer", token,
           config.vocabulary);
    }
  }
}

void embed(const Parameters& weights, std::span<const Token> tokens, Index context, Index first_position,
           Matrix<float>& residual) {
  const Config& config = weights.config();
  if (context < 1 || tokens.empty() || std::ssize(tokens) % context != 0) {
    fail(ErrorCode::invalid_argument, "{} tokens do not make one or more sequences of {}", tokens.size(),
         context);
  }
  if (first_position + context > config.positions) {
    fail(ErrorCode::invalid_argument,
         "a context of {} tokens is past the model's limit of {}: use a shorter one",
         first_position + context, config.positions);
  }
  check_tokens(config, tokens);
  resize(residual, std::ssize(tokens), config.channels);
  for (Index row = 0; row < residual.rows(); ++row) {
    const std::span<float> sum = row_of(residual.view(), row);
    std::ranges::copy(row_of(weights.token_embedding, tokens[row]), sum.begin());
    rows::add(row_of(weights.position_embedding, first_position + row % context), sum);
  }
}

void embed_backward(std::span<const Token> tokens, Index context, MatrixView<const float> d_residual,
                    Parameters& gradients, int threads) {
  for_column_bands(d_residual.rows, d_residual.cols, threads, [&](Index row, auto band) {
    rows::add(band(row_of(d_residual, row)), band(row_of(gradients.token_embedding, tokens[row])));
    rows::add(band(row_of(d_residual, row)), band(row_of(gradients.position_embedding, row % context)));
  });
}

}  // namespace gpt2
