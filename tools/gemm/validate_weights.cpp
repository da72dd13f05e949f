#include "gemm/validate_weights.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "support/fail.hpp"

namespace xdna_gemm::cli {
namespace {

// Transformers' Conv1D layers, stored [in, out]. The sizes are multiples of the model's channels.
struct Conv1d {
  Layer layer;
  std::string_view name;
  Index in;
  Index out;
};

constexpr std::array<Conv1d, 4> block_layers{{
    {Layer::qkv, "attn.c_attn", 1, 3},
    {Layer::attention_projection, "attn.c_proj", 1, 1},
    {Layer::fc, "mlp.c_fc", 1, 4},
    {Layer::mlp_projection, "mlp.c_proj", 4, 1},
}};

}  // namespace

Gpt2Weights::Gpt2Weights(const std::filesystem::path& path, Index tokens)
    : reader_(std::filesystem::is_directory(path) ? path / "model.safetensors" : path),
      prefix_(reader_.find("transformer.wte.weight") != nullptr ? "transformer." : "") {
  const std::vector<Index>& embedding = matrix_shape(name(Layer::logits, 0));
  model_ = {.layers = 1, .channels = embedding[1], .vocabulary = embedding[0], .tokens = tokens};
  while (reader_.find(name(Layer::qkv, model_.layers)) != nullptr) ++model_.layers;

  for (Index index = 0; index < model_.layers; ++index) {
    for (const Conv1d& conv : block_layers) {
      const std::vector<Index>& found = matrix_shape(name(conv.layer, index));
      const std::vector<Index> expected{conv.in * model_.channels, conv.out * model_.channels};
      if (found == expected) continue;
      fail(ErrorCode::bad_file, "{} in {} is {}x{}, but a GPT-2 of {} channels has {}x{}",
           name(conv.layer, index), reader_.path().string(), found[0], found[1], model_.channels, expected[0],
           expected[1]);
    }
  }
}

std::string Gpt2Weights::name(Layer layer, Index index) const {
  if (layer == Layer::logits) return prefix_ + "wte.weight";
  return fmt::format("{}h.{}.{}.weight", prefix_, index,
                     std::ranges::find(block_layers, layer, &Conv1d::layer)->name);
}

const std::vector<Index>& Gpt2Weights::matrix_shape(const std::string& name) const {
  const TensorInfo* const tensor = reader_.find(name);
  if (tensor == nullptr || tensor->shape.size() != 2 || tensor->element_count() == 0) {
    fail(ErrorCode::bad_file, "{} is not a whole GPT-2 checkpoint from Transformers: it has no matrix {}",
         reader_.path().string(), name);
  }
  return tensor->shape;
}

StoredOperand Gpt2Weights::read(const Role& role, Index index) const {
  const std::string tensor = name(role.layer, index);
  const std::vector<Index>& shape = matrix_shape(tensor);
  // The logits use the embedding, which is stored [out, in].
  const bool embedding = role.layer == Layer::logits;
  StoredOperand b{.stored = {embedding ? model_.padded_vocabulary() : shape[0], shape[1]},
                  .transposed = embedding == (role.pass == Pass::forward)};
  reader_.read(tensor, b.stored.values().first(shape[0] * shape[1]));
  if (!std::ranges::all_of(b.stored.values(), [](float value) { return std::isfinite(value); })) {
    fail(ErrorCode::bad_file, "{} in {} holds NaN or infinity: use a checkpoint from before the run diverged",
         tensor, reader_.path().string());
  }
  return b;
}

}  // namespace xdna_gemm::cli
