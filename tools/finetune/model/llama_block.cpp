// The block of Llama, Mistral and Qwen: RMSNorm before attention with rotary positions, and before SwiGLU.
#include "model/pass.hpp"
#include "model/rows.hpp"

namespace finetune {
namespace {

// Cheaper to compute twice than to keep.
MatrixView<float> gated(Pass& pass, const Saved& saved) {
  const MatrixView<float> product = pass.wide.resize(pass.tokens(), pass.config.mlp_channels);
  pass.for_each_row([&](Index row) {
    const std::span<float> both = row_of(saved.pre_activation.view(), row);
    rows::swiglu(both.first(product.cols), both.last(product.cols), row_of(product, row));
  });
  return product;
}

void llama_forward(Pass& pass, const Block& block, MatrixView<float> qkv, Saved& saved) {
  Linears& linears = pass.linears;
  const Config& config = pass.config;
  const MatrixView<float> residual = pass.residual.view();
  const Qkv fresh(pass.new_rows(qkv), pass.attention_shape);

  linears.forward(pass.normalised(block.attention_norm, saved.attention_input), block.qkv,
                  pass.new_rows(qkv));
  if (config.normalises_heads()) {
    pass.norm_forward(fresh.queries, block.query_norm, saved.queries, fresh.queries);
    pass.norm_forward(fresh.keys, block.key_norm, saved.keys, fresh.keys);
  }
  pass.turn(fresh, Rotary::Direction::forwards);
  linears.forward(pass.attend(qkv, saved), block.attention_projection, residual, {.beta = 1});

  linears.forward(pass.normalised(block.mlp_norm, saved.mlp_input), block.fc,
                  saved.pre_activation.resize(pass.tokens(), 2 * config.mlp_channels));
  linears.forward(gated(pass, saved), block.mlp_projection, residual, {.beta = 1});
}

void llama_mlp_backward(Pass& pass, const Block& block, const Saved& saved) {
  Linears& linears = pass.linears;
  const Index width = pass.config.mlp_channels;
  const MatrixView<float> d_both = pass.d_wide.resize(pass.tokens(), 2 * width);
  linears.backward(gated(pass, saved), block.mlp_projection, pass.d_residual.view(),
                   columns_of(d_both, {0, width}));
  pass.for_each_row([&](Index row) {
    const std::span<float> both = row_of(saved.pre_activation.view(), row);
    const std::span<float> d = row_of(d_both, row);
    rows::swiglu_backward(both.first(width), both.last(width), d.first(width), d.first(width), d.last(width));
  });

  const MatrixView<float> x = pass.normalised_again(block.mlp_norm, saved.mlp_input);
  const MatrixView<float> dx = pass.d_branch.resize(x.rows, x.cols);
  linears.backward(x, block.fc, d_both, dx);
  pass.norm_backward(saved.mlp_input, block.mlp_norm, dx, pass.d_residual.view());
}

void llama_backward(Pass& pass, const Block& block, MatrixView<float> qkv, const Saved& saved) {
  llama_mlp_backward(pass, block, saved);

  Linears& linears = pass.linears;
  const MatrixView<float> d_attended = pass.d_branch.resize(pass.tokens(), pass.config.query_channels());
  linears.backward(saved.attended.view(), block.attention_projection, pass.d_residual.view(), d_attended);
  const MatrixView<float> d_qkv = pass.attend_backward(qkv, saved, d_attended);
  const Qkv d(d_qkv, pass.attention_shape);
  pass.turn(d, Rotary::Direction::back);
  if (pass.config.normalises_heads()) {
    pass.norm_backward(saved.queries, block.query_norm, d.queries, d.queries);
    pass.norm_backward(saved.keys, block.key_norm, d.keys, d.keys);
  }

  const MatrixView<float> x = pass.normalised_again(block.attention_norm, saved.attention_input);
  const MatrixView<float> dx = pass.d_branch.resize(x.rows, x.cols);
  linears.backward(x, block.qkv, d_qkv, dx);
  pass.norm_backward(saved.attention_input, block.attention_norm, dx, pass.d_residual.view());
}

}  // namespace

const BlockCode llama_block{llama_forward, llama_backward};

}  // namespace finetune
