#include "model/embedding.hpp"

#include "model/loops.hpp"
#include "model/rows.hpp"
#include "model/token_rows.hpp"

namespace finetune {

namespace {

void add_row(const Weight& table, Index row, std::span<float> sums) {
  if (!table.is_packed()) return rows::add(row_of(table.wide, row), sums);
  const Bf16* const values = table.packed_values() + row * table.wide.cols;
  for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += to_float(values[i]);
}

}  // namespace

void check_token(const Config& config, Token token) {
  if (token >= 0 && token < config.vocabulary) return;
  fail(ErrorCode::invalid_argument,
       "token {} is beyond the model's vocabulary of {}: use the model's own tokenizer", token,
       config.vocabulary);
}

void embed(const Parameters& weights, const Parameters* adapter, std::span<const Token> tokens,
           std::span<const Index> positions, MatrixView<float> residual) {
  for (Index row = 0; row < residual.rows; ++row) {
    check_token(weights.config(), tokens[row]);
    const std::span<float> sum = row_of(residual, row);
    std::ranges::fill(sum, -0.0F);  // adding to it changes no value, not even a zero's sign
    const std::span<const float> own = embedding_row(adapter, tokens[row]);
    own.empty() ? add_row(weights.token_embedding, tokens[row], sum) : rows::add(own, sum);
    rows::multiply(sum, weights.config().embedding_scale, sum);
    if (!weights.position_embedding.wide.empty()) add_row(weights.position_embedding, positions[row], sum);
  }
}

void embed_backward(std::span<const Token> tokens, std::span<const Index> positions,
                    MatrixView<const float> d_residual, Parameters& gradients, int threads) {
  for_column_bands(d_residual.rows, d_residual.cols, threads, [&](Index row, auto band) {
    const std::span<const float> d = band(row_of(d_residual, row));
    if (const MatrixView<float> learned = gradients.position_embedding.wide; !learned.empty())
      rows::add(d, band(row_of(learned, positions[row])));
    const std::span<float> trained = gradients.layout().lora
                                         ? embedding_row(&gradients, tokens[row])
                                         : row_of(gradients.token_embedding.wide, tokens[row]);
    if (!trained.empty()) rows::add_scaled(d, gradients.config().embedding_scale, band(trained));
  });
}

}  // namespace finetune
