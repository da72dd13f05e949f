#include "model/parameters.hpp"

#include <algorithm>

namespace gpt2 {
namespace {

// Cuts tensors off the front of an array, and lists them by name.
struct Carver {
  float* next;
  std::vector<NamedTensor>& tensors;
  std::vector<MatrixView<float>>& matrices;

  MatrixView<float> take(Index rows, Index cols) {
    return matrices.emplace_back(xdna_gemm::row_major(std::exchange(next, next + rows * cols), rows, cols));
  }

  MatrixView<float> embedding(const std::string& name, Index rows, Index padded_rows, Index cols) {
    const MatrixView<float> table = take(padded_rows, cols);
    tensors.push_back({name + ".weight", table.block(0, 0, rows, cols)});
    return table;
  }

  std::span<float> vector(const std::string& name, Index size) {
    tensors.push_back({name, take(1, size), true});
    return {tensors.back().view.data, static_cast<std::size_t>(size)};
  }

  Norm norm(const std::string& name, Index size) {
    return {vector(name + ".weight", size), vector(name + ".bias", size)};
  }

  Linear linear(const std::string& name, Index in, Index out) {
    const MatrixView<float> weight = take(out, in);
    tensors.push_back({name + ".weight", weight.transposed()});
    return {weight, vector(name + ".bias", out)};
  }
};

}  // namespace

Index Parameters::count(const Config& config) {
  const Index c = config.channels;
  const Index attention = 2 * c + (c + 1) * 3 * c + (c + 1) * c;
  const Index mlp = 2 * c + (c + 1) * config.mlp_channels + (config.mlp_channels + 1) * c;
  return (config.padded_vocabulary() + config.positions) * c + config.layers * (attention + mlp) + 2 * c;
}

Parameters::Parameters(const Config& config) : config_(config), size_(count(config)) {
  std::fill_n(values_.reserve<float>(count(config)), size_, 0.0F);
  const Index c = config.channels;
  Carver carver{values_.data<float>(), tensors_, matrices_};
  token_embedding = carver.embedding("wte", config.vocabulary, config.padded_vocabulary(), c);
  position_embedding = carver.embedding("wpe", config.positions, config.positions, c);
  for (Index layer = 0; layer < config.layers; ++layer) {
    const std::string prefix = fmt::format("h.{}.", layer);
    blocks.push_back({.attention_norm = carver.norm(prefix + "ln_1", c),
                      .qkv = carver.linear(prefix + "attn.c_attn", c, 3 * c),
                      .attention_projection = carver.linear(prefix + "attn.c_proj", c, c),
                      .mlp_norm = carver.norm(prefix + "ln_2", c),
                      .fc = carver.linear(prefix + "mlp.c_fc", c, config.mlp_channels),
                      .mlp_projection = carver.linear(prefix + "mlp.c_proj", config.mlp_channels, c)});
  }
  final_norm = carver.norm("ln_f", c);
}

}  // namespace gpt2
