// A block of any architecture: attention and then an MLP, each of which reads the residual stream through a
// norm and adds to it. The model's description says which of the optional steps it has.
#include "model/pass.hpp"
#include "model/rows.hpp"

namespace finetune {
namespace {

using xdna_gemm::MlpKind;

class BlockPass {
 public:
  BlockPass(Pass& pass, Index block)
      : pass_(pass),
        linears_(pass.linears),
        scratch_(pass.scratch),
        block_(pass.weights.blocks[block]),
        kind_(pass.config.blocks[block]) {}

  void attention_forward(MatrixView<float> qkv, Saved& saved, KeyCache* cache) {
    const Qkv fresh(qkv, kind_.attention);
    linears_.forward(pass_.normalised(block_.attention_norm, saved.attention_input), block_.qkv, qkv);
    if (block_.query_norm) pass_.norm_forward(fresh.queries, block_.query_norm, saved.queries, fresh.queries);
    if (block_.key_norm) pass_.norm_forward(fresh.keys, block_.key_norm, saved.keys, fresh.keys);
    pass_.turn(kind_.attention, fresh, Rotary::Direction::forwards);
    add_branch(pass_.attend(kind_.attention, qkv, saved, cache), block_.attention_projection,
               block_.attention_output_norm, saved.attention_output);
  }

  void mlp_forward(Saved& saved) {
    const MatrixView<float> x = pass_.normalised(block_.mlp_norm, saved.mlp_input);
    const MatrixView<float> pre_activation = saved.pre_activation.resize(x.rows, kind_.fc.out());
    if (kind_.mlp == MlpKind::gelu) {
      linears_.forward(x, block_.fc, saved.activated.resize(x.rows, pre_activation.cols),
                       {.activation = xdna_gemm::Activation::gelu, .pre_activation = pre_activation});
    } else {
      linears_.forward(x, block_.fc, pre_activation);
    }
    add_branch(activated(saved), block_.mlp_projection, block_.mlp_output_norm, saved.mlp_output);
  }

  void mlp_backward(const Saved& saved) {
    const MatrixView<float> pre_activation = saved.pre_activation.view();
    const MatrixView<float> d_output = branch_gradient(block_.mlp_output_norm, saved.mlp_output);
    const MatrixView<float> d_activated = scratch_.d_activated.resize(d_output.rows, kind_.mlp_projection.in);
    linears_.backward(activated(saved), block_.mlp_projection, d_output, d_activated);
    // Either gradient takes the place of what was just read, which spares fetching other memory.
    const bool is_gated = kind_.mlp != MlpKind::gelu;
    pass_.for_each_row([&](Index row) {
      is_gated ? rows::gate_backward(gate(), row_of(pre_activation, row), row_of(d_activated, row))
               : rows::gelu_backward(row_of(pre_activation, row), row_of(d_activated, row));
    });
    input_backward(block_.mlp_norm, saved.mlp_input, block_.fc, is_gated ? pre_activation : d_activated);
  }

  void attention_backward(MatrixView<float> qkv, const Saved& saved) {
    const MatrixView<float> attended = saved.attended.view();
    linears_.backward(attended, block_.attention_projection,
                      branch_gradient(block_.attention_output_norm, saved.attention_output),
                      scratch_.d_attended.resize(attended.rows, attended.cols));
    const MatrixView<float> d_qkv = pass_.attend_backward(kind_.attention, qkv, saved);
    const Qkv d(d_qkv, kind_.attention);
    pass_.turn(kind_.attention, d, Rotary::Direction::back);
    if (block_.query_norm) pass_.norm_backward(saved.queries, block_.query_norm, d.queries, d.queries);
    if (block_.key_norm) pass_.norm_backward(saved.keys, block_.key_norm, d.keys, d.keys);
    input_backward(block_.attention_norm, saved.attention_input, block_.qkv, d_qkv);
  }

 private:
  rows::Gate gate() const { return kind_.mlp == MlpKind::gated_silu ? rows::Gate::silu : rows::Gate::gelu; }

  // A gate is cheaper to apply twice than to keep.
  MatrixView<float> activated(const Saved& saved) {
    if (kind_.mlp == MlpKind::gelu) return saved.activated.view();
    const MatrixView<float> gated = scratch_.gated.resize(pass_.tokens(), kind_.mlp_projection.in);
    pass_.for_each_row(
        [&](Index row) { rows::gate(gate(), row_of(saved.pre_activation.view(), row), row_of(gated, row)); });
    return gated;
  }

  bool adds_at_once(const Norm& output_norm) const { return !output_norm && kind_.branch_scale == 1; }

  // residual += branch_scale norm(layer(x))
  void add_branch(MatrixView<const float> x, const Linear& layer, const Norm& norm, Normalised& saved) {
    const MatrixView<float> residual = pass_.residual.view();
    if (adds_at_once(norm)) return linears_.forward(x, layer, residual, {.beta = 1});
    const MatrixView<float> branch = scratch_.branch.resize(residual.rows, residual.cols);
    linears_.forward(x, layer, branch);
    if (norm) pass_.norm_forward(branch, norm, saved, branch);
    pass_.for_each_row(
        [&](Index row) { rows::add_scaled(row_of(branch, row), kind_.branch_scale, row_of(residual, row)); });
  }

  // The gradient of that layer's output.
  MatrixView<float> branch_gradient(const Norm& norm, const Normalised& saved) {
    const MatrixView<float> d_residual = pass_.d_residual.view();
    if (adds_at_once(norm)) return d_residual;
    const MatrixView<float> d_branch = scratch_.d_branch.resize(d_residual.rows, d_residual.cols);
    pass_.for_each_row([&](Index row) {
      rows::multiply(row_of(d_residual, row), kind_.branch_scale, row_of(d_branch, row));
    });
    if (norm) pass_.norm_backward(saved, norm, d_branch, d_branch);
    return d_branch;
  }

  // Back through layer(norm(residual)).
  void input_backward(const Norm& norm, const Normalised& saved, const Linear& layer,
                      MatrixView<const float> dy) {
    const MatrixView<float> x = pass_.normalised_again(norm, saved);
    const MatrixView<float> dx = scratch_.d_normalised.resize(x.rows, x.cols);
    linears_.backward(x, layer, dy, dx);
    pass_.norm_backward(saved, norm, dx, pass_.d_residual.view());
  }

  Pass& pass_;
  Linears& linears_;
  Scratch& scratch_;
  const Block& block_;
  const BlockDescription& kind_;
};

}  // namespace

void block_forward(Pass& pass, Index block, MatrixView<float> qkv, Saved& saved, KeyCache* cache) {
  BlockPass steps(pass, block);
  steps.attention_forward(qkv, saved, cache);
  steps.mlp_forward(saved);
}

void block_backward(Pass& pass, Index block, MatrixView<float> qkv, const Saved& saved) {
  BlockPass steps(pass, block);
  steps.mlp_backward(saved);
  steps.attention_backward(qkv, saved);
}

}  // namespace finetune
