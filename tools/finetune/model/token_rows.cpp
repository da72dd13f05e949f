#include "model/token_rows.hpp"

#include <cmath>
#include <numeric>

#include "model/loops.hpp"

namespace finetune {
namespace {

std::span<const Token> tokens_with_rows(const Parameters* adapter) {
  if (adapter == nullptr) return {};
  const std::optional<Lora>& lora = adapter->layout().lora;
  return lora ? std::span<const Token>(lora->tokens) : std::span<const Token>();
}

std::vector<float> head_row(const Parameters& weights, Index token) {
  const Weight& head = weights.head.weight;
  std::vector<float> row(head.wide.cols);
  for (Index col = 0; col < head.wide.cols; ++col)
    row[col] = head.is_packed() ? to_float(head.packed_values()[token * head.wide.cols + col])
                                : head.wide(token, col);
  return row;
}

// Tokens that training never saw all got the same gradients, so their rows end up alike.
bool has_twin(const Parameters& weights, Token token) {
  constexpr float least_cosine = 0.99F;
  const auto dot = [](const auto& a, const auto& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0F);
  };
  const std::vector<float> own = head_row(weights, token);
  const float own_norm = std::sqrt(dot(own, own));
  for (Index other = 0; other < weights.config().vocabulary; ++other) {
    const std::vector<float> row = head_row(weights, other);
    if (other != token && dot(own, row) >= least_cosine * own_norm * std::sqrt(dot(row, row))) return true;
  }
  return false;
}

}  // namespace

void start_token_rows(const Parameters& weights, Token known_end, Parameters& adapter) {
  for (Index i = 0; const Token token : tokens_with_rows(&adapter)) {
    const bool borrows =
        known_end >= 0 && known_end < weights.config().vocabulary && has_twin(weights, token);
    std::ranges::copy(head_row(weights, borrows ? known_end : token), &adapter.token_rows(i++, 0));
  }
}

void token_rows_forward(const Parameters* adapter, MatrixView<const float> x, MatrixView<float> logits) {
  for (Index i = 0; const Token token : tokens_with_rows(adapter)) {
    const std::span<const float> own = row_of(adapter->token_rows, i++);
    for (Index row = 0; row < x.rows; ++row)
      logits(row, token) = std::inner_product(own.begin(), own.end(), &x(row, 0), 0.0F);
  }
}

void token_rows_backward(const Parameters* adapter, MatrixView<const float> x, MatrixView<float> d_logits,
                         MatrixView<float> dx, Parameters& gradients) {
  for (Index i = 0; const Token token : tokens_with_rows(adapter)) {
    for (Index row = 0; row < x.rows; ++row) {
      const float d_logit = std::exchange(d_logits(row, token), 0.0F);
      for (Index col = 0; col < x.cols; ++col) {
        dx(row, col) += d_logit * adapter->token_rows(i, col);
        gradients.token_rows(i, col) += d_logit * x(row, col);
      }
    }
    ++i;
  }
}

std::span<float> embedding_row(const Parameters* adapter, Token token) {
  const std::span<const Token> tokens = tokens_with_rows(adapter);
  const auto found = std::ranges::find(tokens, token);
  if (found == tokens.end() || !adapter->config().ties_head) return {};
  return row_of(adapter->token_rows, found - tokens.begin());
}

}  // namespace finetune
