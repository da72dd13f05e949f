// The block of Llama, Mistral and Qwen: RMSNorm before attention with rotary positions, and before SwiGLU.
#include "model/pass.hpp"
#include "model/rows.hpp"

namespace finetune {
namespace {

// Cheaper to compute twice than to keep.
MatrixView<float> gated(Pass& pass, const Saved& saved) {
  const MatrixView<float> product = pass.wide.resize(pass.tokens(), pass.config.mlp_channels);
  pass.for_each_row([&](Index row) {
    rows::swiglu(row_of(saved.pre_activation.view(), row), row_of(saved.hidden.view(), row),
                 row_of(product, row));
  });
  return product;
}

void llama_forward(Pass& pass, const Block& block, MatrixView<float> qkv, Saved& saved) {
  Linears& linears = pass.linears;
  const Config& config = pass.config;
  const MatrixView<float> residual = pass.residual.view();
  const Qkv fresh(pass.new_rows(qkv), config);

  MatrixView<float> x = pass.normalised(block.attention_norm, saved.attention_input);
  linears.forward(x, block.query, fresh.queries);
  linears.forward(x, block.key, fresh.keys);
  linears.forward(x, block.value, fresh.values);
  if (config.normalises_heads()) {
    pass.norm_forward(fresh.queries, block.query_norm, saved.queries, fresh.queries);
    pass.norm_forward(fresh.keys, block.key_norm, saved.keys, fresh.keys);
  }
  pass.turn(fresh, Rotary::Direction::forwards);
  linears.forward(pass.attend(qkv, saved), block.attention_projection, residual, {.beta = 1});

  x = pass.normalised(block.mlp_norm, saved.mlp_input);
  linears.forward(x, block.gate, saved.pre_activation.resize(x.rows, config.mlp_channels));
  linears.forward(x, block.up, saved.hidden.resize(x.rows, config.mlp_channels));
  linears.forward(gated(pass, saved), block.mlp_projection, residual, {.beta = 1});
}

void llama_mlp_backward(Pass& pass, const Block& block, const Saved& saved) {
  Linears& linears = pass.linears;
  const MatrixView<float> d_gate = pass.d_wide.resize(pass.tokens(), pass.config.mlp_channels);
  linears.backward(gated(pass, saved), block.mlp_projection, pass.d_residual.view(), d_gate);
  const MatrixView<float> d_up = pass.wide.view();
  pass.for_each_row([&](Index row) {
    rows::swiglu_backward(row_of(saved.pre_activation.view(), row), row_of(saved.hidden.view(), row),
                          row_of(d_gate, row), row_of(d_gate, row), row_of(d_up, row));
  });

  const MatrixView<float> x = pass.normalised_again(block.mlp_norm, saved.mlp_input);
  const MatrixView<float> dx = pass.d_branch.resize(x.rows, x.cols);
  linears.backward(x, block.gate, d_gate, dx);
  linears.backward(x, block.up, d_up, dx, 1);
  pass.norm_backward(saved.mlp_input, block.mlp_norm, dx, pass.d_residual.view());
}

void llama_backward(Pass& pass, const Block& block, MatrixView<float> qkv, const Saved& saved) {
  llama_mlp_backward(pass, block, saved);

  Linears& linears = pass.linears;
  const MatrixView<float> d_attended = pass.d_branch.resize(pass.tokens(), pass.config.query_channels());
  linears.backward(saved.attended.view(), block.attention_projection, pass.d_residual.view(), d_attended);
  const Qkv d(pass.attend_backward(qkv, d_attended), pass.config);
  pass.turn(d, Rotary::Direction::back);
  if (pass.config.normalises_heads()) {
    pass.norm_backward(saved.queries, block.query_norm, d.queries, d.queries);
    pass.norm_backward(saved.keys, block.key_norm, d.keys, d.keys);
  }

  const MatrixView<float> x = pass.normalised_again(block.attention_norm, saved.attention_input);
  const MatrixView<float> dx = pass.d_branch.resize(x.rows, x.cols);
  linears.backward(x, block.query, d.queries, dx);
  linears.backward(x, block.key, d.keys, dx, 1);
  linears.backward(x, block.value, d.values, dx, 1);
  pass.norm_backward(saved.attention_input, block.attention_norm, dx, pass.d_residual.view());
}

}  // namespace

const BlockCode llama_block{llama_forward, llama_backward};

}  // namespace finetune
