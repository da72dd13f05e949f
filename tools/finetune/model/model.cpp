#include "model/model.hpp"

#include <algorithm>
#include <numeric>

#include "model/embedding.hpp"
#include "model/rows.hpp"
#include "model/token_rows.hpp"
#include "xdna_gemm/workload.hpp"

namespace finetune {
namespace {

Index slice_rows(const Config& config, bool has_adapter, Keeps keeps, Index scored) {
  const bool is_frozen = has_adapter || keeps == Keeps::nothing;
  return head_slice_rows(config, scored,
                         is_frozen ? xdna_gemm::Weights::frozen : xdna_gemm::Weights::trained);
}

// For each token, in its Layer.
Index saved_floats(const BlockDescription& block, Index channels) {
  const auto if_any = [](const xdna_gemm::NormDescription& norm, Index size) {
    return norm.kind == NormKind::none ? 0 : size;
  };
  const AttentionDescription& attention = block.attention;
  return 2 * channels + block.qkv.out() + attention.query_channels() + attention.heads +
         2 * block.mlp_projection.in + if_any(block.query_norm, attention.query_channels()) +
         if_any(block.key_norm, attention.key_channels()) + if_any(block.attention_output_norm, channels) +
         if_any(block.mlp_output_norm, channels);
}

// For each token, in the Pass.
Index scratch_floats(const BlockDescription& block, Index channels, Keeps keeps) {
  const Index gated = block.mlp == xdna_gemm::MlpKind::gelu ? 0 : block.mlp_projection.in;
  const Index forwards = 4 * channels + gated;
  if (keeps == Keeps::nothing) return forwards;
  return forwards + 3 * channels + block.mlp_projection.in + block.attention.query_channels() +
         block.qkv.out();
}

void set_to_zero(MatrixView<float> dense) { std::fill_n(dense.data, dense.rows * dense.cols, 0.0F); }

void copy_rows(MatrixView<const float> from, MatrixView<float> to) {
  std::copy_n(from.data, from.rows * from.cols, to.data);
}

// The gradients that are only ever added to. A GEMM with beta 0 sets the others, which spares a pass over
// them.
void zero_summed_gradients(Parameters& gradients) {
  for (const NamedTensor& tensor : gradients.tensors()) {
    if (tensor.is_vector) set_to_zero(tensor.values);
  }
  set_to_zero(gradients.position_embedding.wide);
  set_to_zero(gradients.token_rows);
  if (!gradients.config().ties_head) set_to_zero(gradients.token_embedding.wide);
}

}  // namespace

Model::Model(const Parameters& weights, const Backends& backends, const Parameters* adapter,
             Keeps for_backward)
    : pass_(weights, adapter, backends), keeps_(for_backward), layers_(weights.blocks.size()) {}

double Model::activation_bytes(const Layout& trained, PassSize size, Keeps keeps) {
  const Config& config = trained.config;
  Index kept = 0;
  Index working = 0;
  for (const BlockDescription& block : config.blocks) {
    const Index saved = saved_floats(block, config.channels);
    kept += keeps == Keeps::everything ? saved : keeps == Keeps::block_inputs ? config.channels : 0;
    for (const xdna_gemm::Layer layer : xdna_gemm::block_layers)
      kept += trained.lora ? std::ssize(block.linear(layer).modules) * trained.lora->rank : 0;
    working = std::max(
        working, scratch_floats(block, config.channels, keeps) + (keeps == Keeps::everything ? 0 : saved));
  }
  const Index logits = slice_rows(config, trained.lora.has_value(), keeps, size.scored);
  return sizeof(float) *
         (static_cast<double>(size.tokens) * static_cast<double>(kept + working) +
          static_cast<double>(logits) * static_cast<double>(config.padded_vocabulary + 2 * config.channels));
}

MatrixView<const float> Model::logits(const Batch& batch) {
  const MatrixView<float> outputs = forward(batch, Keeps::nothing);
  pass_.head_forward(outputs, logits_.resize(outputs.rows, pass_.config.padded_vocabulary));
  pass_.weights.check_files_unchanged();
  return logits_.view().block(0, 0, outputs.rows, pass_.config.vocabulary);
}

double Model::loss(const Batch& batch) {
  const double loss = score(batch, forward(batch, Keeps::nothing), 0, nullptr);
  pass_.weights.check_files_unchanged();
  return loss;
}

// Returns what the head takes in.
MatrixView<float> Model::forward(const Batch& batch, Keeps keeps) {
  pass_.begin(batch.inputs, batch.sequences);
  const MatrixView<float> residual = pass_.residual.view();
  for (Index block = 0; block < std::ssize(layers_); ++block) {
    if (keeps == Keeps::block_inputs)
      copy_rows(residual, layers_[block].input.resize(residual.rows, residual.cols));
    run_block(block, layers_[keeps == Keeps::everything ? block : 0]);
  }
  return pass_.outputs(final_input_);
}

void Model::run_block(Index block, Layer& into) {
  block_forward(pass_, block, into.qkv.resize(pass_.tokens(), pass_.config.blocks[block].qkv.out()),
                into.saved);
}

// Unless `gradient_scale` is 0, it leaves that times the mean loss's gradient in scratch.d_normalised.
double Model::score(const Batch& batch, MatrixView<const float> outputs, float gradient_scale,
                    Parameters* gradients) {
  std::vector<Index> rows;
  std::vector<Token> targets;
  for (Index row = 0; row < outputs.rows; ++row) {
    if (batch.targets.at(row) == unscored) continue;
    check_token(pass_.config, targets.emplace_back(batch.targets[row]));
    rows.push_back(row);
  }
  const Index count = std::ssize(rows);
  if (count == 0) fail(ErrorCode::invalid_argument, "a batch of {} tokens has none to score", outputs.rows);
  if (gradient_scale != 0) set_to_zero(pass_.scratch.d_normalised.resize(outputs.rows, outputs.cols));

  std::vector<double> losses(count);
  const Index slice = slice_rows(pass_.config, pass_.adapter != nullptr, keeps_, count);
  for (Index first = 0; first < count; first += slice) {
    const MatrixView<float> x = scored_.resize(std::min(slice, count - first), outputs.cols);
    for (Index i = 0; i < x.rows; ++i) std::ranges::copy(row_of(outputs, rows[first + i]), &x(i, 0));
    pass_.head_forward(x, logits_.resize(x.rows, pass_.config.padded_vocabulary));
    cross_entropy(std::span(targets).subspan(first), gradient_scale / static_cast<float>(count),
                  std::span(losses).subspan(first));
    if (gradient_scale == 0) continue;
    const MatrixView<float> dx = d_scored_.resize(x.rows, x.cols);
    set_to_zero(dx);
    token_rows_backward(pass_.adapter, x, logits_.view(), dx, *gradients);
    pass_.linears.backward(x, pass_.weights.head, logits_.view(), dx, gradients->token_rows.empty() ? 0 : 1);
    for (Index i = 0; i < x.rows; ++i)
      std::ranges::copy(row_of(dx, i), &pass_.scratch.d_normalised.view()(rows[first + i], 0));
  }
  return std::accumulate(losses.begin(), losses.end(), 0.0) / static_cast<double>(count);
}

// Leaves `scale` times each loss's gradient in place of its logits.
void Model::cross_entropy(std::span<const Token> targets, float scale, std::span<double> losses) {
  const Index vocabulary = pass_.config.vocabulary;
  profile().time(Phase::cross_entropy, [&] {
    parallel_for(logits_.view().rows, pass_.threads, [&](Index row) {
      const std::span<float> logits = row_of(logits_.view(), row);
      const float target_logit = logits[targets[row]];
      losses[row] = rows::softmax(logits.first(vocabulary), scale) - target_logit;
      logits[targets[row]] -= scale;
      std::ranges::fill(logits.subspan(vocabulary), 0.0F);
    });
  });
}

double Model::backward(const Batch& batch, Parameters& gradients, float scale, bool accumulate) {
  const MatrixView<float> outputs = forward(batch, keeps_);
  const MatrixView<float> d_residual = pass_.d_residual.resize(outputs.rows, outputs.cols);
  profile().time(Phase::elementwise, [&] {
    set_to_zero(d_residual);
    if (!accumulate) zero_summed_gradients(gradients);
  });
  pass_.set_weight_gradients(pass_.adapter != nullptr ? nullptr : &gradients);
  Linears::InFlight in_flight;
  pass_.linears.begin_backward(gradients, accumulate, in_flight);

  const double loss = score(batch, outputs, scale, &gradients);
  pass_.outputs_backward(final_input_);
  for (Index block = std::ssize(layers_) - 1; block >= 0; --block) {
    Layer& layer = layers_[keeps_ == Keeps::everything ? block : 0];
    if (keeps_ == Keeps::block_inputs) {
      copy_rows(layers_[block].input.view(), pass_.residual.view());
      run_block(block, layer);
    }
    block_backward(pass_, block, layer.qkv.view(), layer.saved);
  }
  profile().time(Phase::gemm_dw, [&] { std::ranges::for_each(in_flight, &xdna_gemm::Pending::wait); });
  profile().time(Phase::elementwise, [&] {
    embed_backward(batch.inputs, pass_.positions, d_residual, gradients, pass_.threads);
  });
  pass_.weights.check_files_unchanged();
  return loss;
}

}  // namespace finetune
