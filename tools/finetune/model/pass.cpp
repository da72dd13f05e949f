#include "model/pass.hpp"

#include "model/embedding.hpp"
#include "model/rows.hpp"
#include "model/token_rows.hpp"

namespace finetune {

Pass::Pass(const Parameters& model, const Parameters* its_adapter, const Backends& backends)
    : weights(model),
      adapter(its_adapter),
      config(model.config()),
      threads(backends.main.threads()),
      linears(model, adapter, backends, profile),
      attention_(threads),
      rotaries_(config.rotaries.begin(), config.rotaries.end()) {}

void Pass::begin(std::span<const Token> tokens, std::span<const Stretch> stretches, Index cached) {
  sequences_.assign(stretches.begin(), stretches.end());
  positions.clear();
  lengths_.clear();
  for (const Stretch& sequence : sequences_) {
    if (sequence.size() > config.positions) {
      fail(ErrorCode::invalid_argument,
           "a context of {} tokens is past the model's limit of {}: use a shorter one", sequence.size(),
           config.positions);
    }
    for (Index position = cached; position < sequence.size(); ++position) positions.push_back(position);
    lengths_.resize(positions.size(), sequence.size());
  }
  if (tokens.empty() || positions.size() != tokens.size())
    fail(ErrorCode::invalid_argument, "{} tokens do not make sequences of {} in all", tokens.size(),
         positions.size());
  profile.time(Phase::elementwise, [&] {
    embed(weights, adapter, tokens, positions, residual.resize(std::ssize(tokens), config.channels));
  });
}

bool Pass::keeps_keys(Index length, Index new_length) const {
  return std::ranges::all_of(
      rotaries_, [&](const Rotary& rotary) { return rotary.is_long(length) == rotary.is_long(new_length); });
}

MatrixView<float> Pass::normalised(const Norm& norm, Normalised& saved) {
  norm_forward(residual.view(), norm, saved, scratch.normalised.resize(tokens(), config.channels));
  return scratch.normalised.view();
}

MatrixView<float> Pass::normalised_again(const Norm& norm, const Normalised& saved) {
  profile.time(Phase::layer_norm,
               [&] { restore_normalised(saved, norm, scratch.normalised.view(), threads); });
  return scratch.normalised.view();
}

void Pass::norm_forward(MatrixView<const float> x, const Norm& norm, Normalised& saved, MatrixView<float> y) {
  profile.time(Phase::layer_norm, [&] { normalise(x, norm, config.norm_epsilon, saved, y, threads); });
}

void Pass::norm_backward(const Normalised& saved, const Norm& norm, MatrixView<const float> dy,
                         MatrixView<float> dx) {
  profile.time(Phase::layer_norm, [&] {
    if (gradients_ != nullptr) add_norm_gradient(saved, dy, gradients_->norms[norm.id], threads);
    normalise_backward(saved, norm, dy, dx, threads);
  });
}

// The head is linear, and its input is far smaller than the logits.
void Pass::scale_as_logits(MatrixView<float> matrix) {
  if (config.logit_scale == 1) return;
  for_each_row(
      [&](Index row) { rows::multiply(row_of(matrix, row), config.logit_scale, row_of(matrix, row)); });
}

MatrixView<float> Pass::outputs(Normalised& saved) {
  scale_as_logits(normalised(weights.final_norm, saved));
  return scratch.normalised.view();
}

void Pass::outputs_backward(const Normalised& saved) {
  scale_as_logits(scratch.d_normalised.view());
  norm_backward(saved, weights.final_norm, scratch.d_normalised.view(), d_residual.view());
}

void Pass::head_forward(MatrixView<const float> x, MatrixView<float> logits) {
  linears.forward(x, weights.head, logits);
  token_rows_forward(adapter, x, logits);
}

void Pass::turn(const AttentionDescription& attention, const Qkv& qkv, Rotary::Direction direction) {
  if (!attention.rotary) return;
  profile.time(Phase::attention, [&] {
    rotaries_[*attention.rotary].turn(qkv.queries_and_keys, attention.head_channels, positions, lengths_,
                                      direction, threads);
  });
}

MatrixView<float> Pass::attend(const AttentionDescription& attention, MatrixView<float> qkv, Saved& saved,
                               KeyCache* cache) {
  const MatrixView<float> attended = saved.attended.resize(tokens(), attention.query_channels());
  const MatrixView<float> log_totals = saved.log_totals.resize(tokens(), attention.heads);
  profile.time(Phase::attention, [&] {
    if (cache != nullptr)
      return attention_.forward(attention, {qkv, attention}, *cache, attended, log_totals);
    attention_.forward(attention, {qkv, attention}, sequences_, attended, log_totals);
  });
  return attended;
}

MatrixView<float> Pass::attend_backward(const AttentionDescription& attention, MatrixView<float> qkv,
                                        const Saved& saved) {
  const MatrixView<float> d_qkv = scratch.d_qkv.resize(qkv.rows, qkv.cols);
  profile.time(Phase::attention, [&] {
    attention_.backward(attention, {qkv, attention}, sequences_, saved.attended.view(),
                        saved.log_totals.view(), scratch.d_attended.view(), {d_qkv, attention});
  });
  return d_qkv;
}

}  // namespace finetune
