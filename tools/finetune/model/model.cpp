#include "model/model.hpp"

#include <algorithm>
#include <numeric>

#include "model/embedding.hpp"
#include "model/loops.hpp"
#include "model/rows.hpp"

namespace gpt2 {
namespace {

// The gradients that are only ever added to. A GEMM with beta 0 sets the others, which spares a pass over
// them.
void zero_summed_gradients(Parameters& gradients) {
  for (const NamedTensor& tensor : gradients.tensors()) {
    if (tensor.is_vector || tensor.view.data == gradients.position_embedding.data) {
      std::fill_n(tensor.view.data, tensor.view.rows * tensor.view.cols, 0.0F);
    }
  }
}

}  // namespace

Model::Model(const Parameters& weights, const xdna_gemm::Context& context)
    : weights_(weights),
      config_(weights.config()),
      context_(context),
      threads_(context.threads()),
      attention_(config_.heads, context) {}

double Model::activation_bytes(const Config& config, Index tokens, bool backward) {
  const Index block = 8 * config.channels + 2 * config.mlp_channels;
  const Index floats =
      (backward ? config.layers + 1 : 1) * block + 3 * config.channels + config.padded_vocabulary();
  return sizeof(float) * static_cast<double>(tokens) * static_cast<double>(floats);
}

MatrixView<const float> Model::logits(const Batch& batch) {
  forward(batch, false);
  return logits_.view().block(0, 0, logits_.rows(), config_.vocabulary);
}

double Model::loss(const Batch& batch) {
  forward(batch, false);
  return cross_entropy_of(batch, 0);
}

void Model::forward(const Batch& batch, bool saves) {
  profile.time(Phase::elementwise, [&] { embed(weights_, batch.inputs, batch.context, 0, residual_); });
  saved_.resize(config_.layers);
  for (Index layer = 0; layer < config_.layers; ++layer) {
    block_forward(weights_.blocks[layer], batch.context, saved_[saves ? layer : 0]);
  }
  norm_forward(weights_.final_norm, final_input_);
  linear_forward(final_input_.output, {weights_.token_embedding, {}}, logits_);
}

void Model::block_forward(const Block& block, Index context, Saved& saved) {
  resize(saved.attended, residual_.rows(), config_.channels);
  resize(saved.pre_gelu, residual_.rows(), config_.mlp_channels);

  norm_forward(block.attention_norm, saved.attention_input);
  linear_forward(saved.attention_input.output, block.qkv, saved.qkv);
  profile.time(Phase::attention, [&] { attention_.forward(saved.qkv, context, saved.attended); });
  linear_forward(saved.attended, block.attention_projection, residual_, {.beta = 1});

  norm_forward(block.mlp_norm, saved.mlp_input);
  linear_forward(saved.mlp_input.output, block.fc, saved.hidden,
                 {.activation = xdna_gemm::Activation::gelu, .pre_activation = saved.pre_gelu});
  linear_forward(saved.hidden, block.mlp_projection, residual_, {.beta = 1});
}

// Leaves `gradient_scale` times the mean loss's gradient in place of the logits.
double Model::cross_entropy_of(const Batch& batch, float gradient_scale) {
  if (batch.targets.size() != batch.inputs.size()) {
    fail(ErrorCode::invalid_argument, "a batch of {} tokens has {} targets", batch.inputs.size(),
         batch.targets.size());
  }
  check_tokens(config_, batch.targets);
  std::vector<double> losses(logits_.rows());
  const float scale = gradient_scale / static_cast<float>(losses.size());
  profile.time(Phase::cross_entropy, [&] {
    parallel_for(logits_.rows(), threads_, [&](Index row) {
      const std::span<float> logits = row_of(logits_.view(), row);
      const Token target = batch.targets[row];
      const float target_logit = logits[target];
      losses[row] = rows::softmax(logits.first(config_.vocabulary), scale) - target_logit;
      logits[target] -= scale;
      std::ranges::fill(logits.subspan(config_.vocabulary), 0.0F);
    });
  });
  return std::accumulate(losses.begin(), losses.end(), 0.0) / static_cast<double>(losses.size());
}

double Model::backward(const Batch& batch, Parameters& gradients, float scale, bool accumulate) {
  forward(batch, true);
  const double loss = cross_entropy_of(batch, scale);

  accumulates_ = accumulate;
  resize(d_residual_, residual_.rows(), config_.channels);
  resize(d_qkv_, residual_.rows(), 3 * config_.channels);
  profile.time(Phase::elementwise, [&] {
    std::ranges::fill(d_residual_.values(), 0.0F);
    if (!accumulate) zero_summed_gradients(gradients);
  });

  InFlight in_flight;
  linear_backward(final_input_.output, {weights_.token_embedding, {}}, logits_,
                  {gradients.token_embedding, {}}, d_branch_, in_flight);
  norm_backward(final_input_, weights_.final_norm, gradients.final_norm);
  for (Index layer = config_.layers - 1; layer >= 0; --layer) {
    block_backward(weights_.blocks[layer], gradients.blocks[layer], batch.context, saved_[layer], in_flight);
  }
  profile.time(Phase::gemm_dw, [&] { std::ranges::for_each(in_flight, &xdna_gemm::Pending::wait); });
  profile.time(Phase::elementwise,
               [&] { embed_backward(batch.inputs, batch.context, d_residual_, gradients, threads_); });
  return loss;
}

void Model::block_backward(const Block& block, const Block& gradient, Index context, const Saved& saved,
                           InFlight& in_flight) {
  linear_backward(saved.hidden, block.mlp_projection, d_residual_, gradient.mlp_projection, d_hidden_,
                  in_flight);
  profile.time(Phase::elementwise, [&] {
    parallel_for(d_hidden_.rows(), threads_, [&](Index row) {
      rows::gelu_backward(row_of(saved.pre_gelu.view(), row), row_of(d_hidden_.view(), row));
    });
  });
  linear_backward(saved.mlp_input.output, block.fc, d_hidden_, gradient.fc, d_branch_, in_flight);
  norm_backward(saved.mlp_input, block.mlp_norm, gradient.mlp_norm);

  linear_backward(saved.attended, block.attention_projection, d_residual_, gradient.attention_projection,
                  d_branch_, in_flight);
  profile.time(Phase::attention, [&] { attention_.backward(saved.qkv, context, d_branch_, d_qkv_); });
  linear_backward(saved.attention_input.output, block.qkv, d_qkv_, gradient.qkv, d_branch_, in_flight);
  norm_backward(saved.attention_input, block.attention_norm, gradient.attention_norm);
}

void Model::linear_forward(const Matrix<float>& x, const Linear& layer, Matrix<float>& y,
                           xdna_gemm::Epilogue epilogue) {
  resize(y, x.rows(), layer.weight.rows);
  epilogue.bias = layer.bias;
  profile.time(Phase::gemm_forward, [&] { context_.gemm(x, layer.weight.transposed(), y, epilogue); });
}

void Model::linear_backward(const Matrix<float>& x, const Linear& layer, const Matrix<float>& dy,
                            const Linear& gradient, Matrix<float>& dx, InFlight& in_flight) {
  resize(dx, x.rows(), x.cols());
  if (!gradient.bias.empty()) {
    profile.time(Phase::elementwise, [&] {
      for_column_bands(dy.rows(), dy.cols(), threads_, [&](Index row, auto band) {
        rows::add(band(row_of(dy.view(), row)), band(gradient.bias));
      });
    });
  }
  profile.time(Phase::gemm_dw, [&] {
    in_flight.push_back(
        context_.submit(dy.transposed(), x, gradient.weight, {.beta = accumulates_ ? 1.0F : 0.0F}));
  });
  profile.time(Phase::gemm_dx, [&] { context_.gemm(dy, layer.weight, dx); });
}

void Model::norm_forward(const Norm& norm, Normalised& result) {
  profile.time(Phase::layer_norm,
               [&] { layer_norm(residual_, norm, config_.layer_norm_epsilon, result, threads_); });
}

// Takes d_branch_ back through a norm into the residual stream's gradient.
void Model::norm_backward(const Normalised& saved, const Norm& norm, const Norm& gradient) {
  profile.time(Phase::layer_norm,
               [&] { layer_norm_backward(saved, norm, d_branch_, d_residual_, gradient, threads_); });
}

}  // namespace gpt2
