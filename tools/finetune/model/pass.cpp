#include "model/pass.hpp"

#include <cmath>

#include "model/embedding.hpp"
#include "model/token_rows.hpp"

namespace finetune {

Pass::Pass(const Parameters& model, const Parameters* its_adapter, const Backends& backends)
    : weights(model),
      adapter(its_adapter),
      config(model.config()),
      threads(backends.main.threads()),
      attention_shape{.heads = config.heads,
                      .key_heads = config.key_heads,
                      .head_channels = config.head_channels,
                      .scale = 1 / std::sqrt(static_cast<float>(config.head_channels))},
      linears(model, adapter, backends, profile),
      attention_(threads),
      rotary_(config) {}

void Pass::begin(std::span<const Token> tokens, std::span<const Stretch> stretches, Index cached) {
  sequences_.assign(stretches.begin(), stretches.end());
  positions.clear();
  for (const Stretch& sequence : sequences_) {
    if (sequence.size() > config.positions) {
      fail(ErrorCode::invalid_argument,
           "a context of {} tokens is past the model's limit of {}: use a shorter one", sequence.size(),
           config.positions);
    }
    for (Index position = cached; position < sequence.size(); ++position) positions.push_back(position);
  }
  if (tokens.empty() || positions.size() != tokens.size())
    fail(ErrorCode::invalid_argument, "{} tokens do not make sequences of {} in all", tokens.size(),
         positions.size());
  profile.time(Phase::elementwise, [&] {
    embed(weights, adapter, tokens, positions, residual.resize(std::ssize(tokens), config.channels));
  });
}

MatrixView<float> Pass::normalised(const Norm& norm, Normalised& saved) {
  norm_forward(residual.view(), norm, saved, normalised_.resize(tokens(), config.channels));
  return normalised_.view();
}

MatrixView<float> Pass::normalised_again(const Norm& norm, const Normalised& saved) {
  profile.time(Phase::layer_norm, [&] { restore_normalised(saved, norm, normalised_.view(), threads); });
  return normalised_.view();
}

void Pass::norm_forward(MatrixView<const float> x, const Norm& norm, Normalised& saved, MatrixView<float> y) {
  profile.time(Phase::layer_norm, [&] { normalise(x, norm, config.layer_norm_epsilon, saved, y, threads); });
}

void Pass::norm_backward(const Normalised& saved, const Norm& norm, MatrixView<const float> dy,
                         MatrixView<float> dx) {
  profile.time(Phase::layer_norm, [&] {
    if (gradients_ != nullptr) add_norm_gradient(saved, dy, gradients_->norms[norm.id], threads);
    normalise_backward(saved, norm, dy, dx, threads);
  });
}

void Pass::head_forward(MatrixView<const float> x, MatrixView<float> logits) {
  linears.forward(x, weights.head, logits);
  token_rows_forward(adapter, x, logits);
}

void Pass::turn(const Qkv& qkv, Rotary::Direction direction) {
  profile.time(Phase::attention, [&] { rotary_.turn(qkv.queries_and_keys, positions, direction, threads); });
}

MatrixView<float> Pass::attend(MatrixView<float> qkv, Saved& saved) {
  const MatrixView<float> attended = saved.attended.resize(tokens(), config.query_channels());
  const MatrixView<float> log_totals = saved.log_totals.resize(tokens(), attention_shape.heads);
  profile.time(Phase::attention, [&] {
    attention_.forward(attention_shape, {qkv, attention_shape}, sequences_, attended, log_totals);
  });
  return attended;
}

MatrixView<float> Pass::attend_backward(MatrixView<float> qkv, const Saved& saved,
                                        MatrixView<const float> d_attended) {
  const MatrixView<float> d_qkv = d_qkv_.resize(qkv.rows, qkv.cols);
  profile.time(Phase::attention, [&] {
    attention_.backward(attention_shape, {qkv, attention_shape}, sequences_, saved.attended.view(),
                        saved.log_totals.view(), d_attended, {d_qkv, attention_shape});
  });
  return d_qkv;
}

}  // namespace finetune
