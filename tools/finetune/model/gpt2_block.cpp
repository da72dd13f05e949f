// GPT-2's block: LayerNorm before attention, and before an MLP with GELU.
#include "model/pass.hpp"
#include "model/rows.hpp"

namespace finetune {
namespace {

void gpt2_forward(Pass& pass, const Block& block, MatrixView<float> qkv, Saved& saved) {
  Linears& linears = pass.linears;
  const MatrixView<float> residual = pass.residual.view();
  const MatrixView<float> pre_gelu = saved.pre_activation.resize(pass.tokens(), pass.config.mlp_channels);
  const MatrixView<float> hidden = saved.hidden.resize(pre_gelu.rows, pre_gelu.cols);

  linears.forward(pass.normalised(block.attention_norm, saved.attention_input), block.qkv,
                  pass.new_rows(qkv));
  linears.forward(pass.attend(qkv, saved), block.attention_projection, residual, {.beta = 1});

  linears.forward(pass.normalised(block.mlp_norm, saved.mlp_input), block.fc, hidden,
                  {.activation = xdna_gemm::Activation::gelu, .pre_activation = pre_gelu});
  linears.forward(hidden, block.mlp_projection, residual, {.beta = 1});
}

void gpt2_backward(Pass& pass, const Block& block, MatrixView<float> qkv, const Saved& saved) {
  Linears& linears = pass.linears;
  const MatrixView<float> d_residual = pass.d_residual.view();
  const MatrixView<float> d_branch = pass.d_branch.resize(d_residual.rows, d_residual.cols);
  const MatrixView<float> d_hidden = pass.d_wide.resize(pass.tokens(), pass.config.mlp_channels);

  linears.backward(saved.hidden.view(), block.mlp_projection, d_residual, d_hidden);
  pass.for_each_row([&](Index row) {
    rows::gelu_backward(row_of(saved.pre_activation.view(), row), row_of(d_hidden, row));
  });
  linears.backward(pass.normalised_again(block.mlp_norm, saved.mlp_input), block.fc, d_hidden, d_branch);
  pass.norm_backward(saved.mlp_input, block.mlp_norm, d_branch, d_residual);

  linears.backward(saved.attended.view(), block.attention_projection, d_residual, d_branch);
  const MatrixView<float> d_qkv = pass.attend_backward(qkv, saved, d_branch);
  linears.backward(pass.normalised_again(block.attention_norm, saved.attention_input), block.qkv, d_qkv,
                   d_branch);
  pass.norm_backward(saved.attention_input, block.attention_norm, d_branch, d_residual);
}

}  // namespace

const BlockCode gpt2_block{gpt2_forward, gpt2_backward};

}  // namespace finetune
