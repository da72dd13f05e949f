// What all architectures but GPT-2 start from.
#include <cmath>

#include "src/model/architecture.hpp"

namespace xdna_gemm::model {
namespace {

// Transformers has defaults for the main sizes, but always saves them, so one that is missing is a mistake.
Index given_size(const ConfigFile& file, const char* key, Index most = max_width) {
  if (!file.has(key)) file.refuse(key, "given");
  return file.size(key, 0, most);
}

AttentionDescription read_attention(const ConfigFile& file, const Defaults& defaults, Index channels) {
  constexpr const char* key_heads_key = "num_key_value_heads";
  const Index heads = given_size(file, "num_attention_heads");
  const bool has_default = defaults.key_heads != 0 && !file.fields().contains(key_heads_key);
  const Index key_heads = file.size(key_heads_key, has_default ? defaults.key_heads : heads, max_width);
  if (heads % key_heads != 0) file.refuse(key_heads_key, "a divisor of num_attention_heads");
  const Index size = file.size(
      "head_dim", defaults.head_channels != 0 ? defaults.head_channels : channels / heads, max_width);
  if (size == 0 || size % 2 != 0 || heads * size > max_width)
    file.refuse("head_dim", fmt::format("even, and at most {} over all heads", max_width));
  return {heads, key_heads, size, 1 / std::sqrt(static_cast<float>(size)), 0, 0};
}

}  // namespace

ModelDescription llama_like(const ConfigFile& file, const Defaults& defaults) {
  if (defaults.mlp == MlpKind::gated_silu) file.require("hidden_act", {"silu", "swish"});
  const Index layers = given_size(file, "num_hidden_layers", max_model_layers);
  const Index channels = given_size(file, "hidden_size");
  const Index vocabulary = given_size(file, "vocab_size");
  const Index wide = given_size(file, defaults.mlp_width_key);
  const AttentionDescription attention = read_attention(file, defaults, channels);
  ModelDescription model{
      .channels = channels,
      .vocabulary = vocabulary,
      .padded_vocabulary = vocabulary,
      .positions = file.size("max_position_embeddings", defaults.positions, max_positions),
      .norm_epsilon = static_cast<float>(file.positive("rms_norm_eps", defaults.norm_epsilon, 1)),
      .token_embedding = "model.embed_tokens",
      .final_norm = {NormKind::rms, "model.norm"},
      .ties_head = file.is_on("tie_word_embeddings", defaults.ties_head)};
  for (Index layer = 0; layer < layers; ++layer) {
    model.blocks.push_back({
        .name = fmt::format("model.layers.{}", layer),
        .attention_norm = {NormKind::rms, "input_layernorm"},
        .qkv = {channels,
                {{"self_attn.q_proj", attention.query_channels()},
                 {"self_attn.k_proj", attention.key_channels()},
                 {"self_attn.v_proj", attention.key_channels()}}},
        .attention = attention,
        .attention_projection = {attention.query_channels(), {{"self_attn.o_proj", channels}}},
        .mlp_norm = {NormKind::rms, "post_attention_layernorm"},
        .fc = {channels, {{"mlp.gate_proj", wide}, {"mlp.up_proj", wide}}},
        .mlp = defaults.mlp,
        .mlp_projection = {wide, {{"mlp.down_proj", channels}}},
    });
  }
  return model;
}

void add_attention_biases(const ConfigFile& file, ModelDescription& model) {
  for (BlockDescription& block : model.blocks)
    block.qkv.has_bias = block.attention_projection.has_bias = file.is_on("attention_bias");
}

void add_mlp_biases(const ConfigFile& file, ModelDescription& model) {
  for (BlockDescription& block : model.blocks)
    block.fc.has_bias = block.mlp_projection.has_bias = file.is_on("mlp_bias");
}

void add_windows(const ConfigFile& file, Index default_window, const std::function<bool(Index layer)>& slides,
                 ModelDescription& model) {
  constexpr const char* key = "layer_types";
  const Index window = file.size(
      "sliding_window", file.fields().contains("sliding_window") ? 0 : default_window, max_positions);
  if (file.has(key) && (!file.fields()[key].is_array() || file.fields()[key].size() != model.blocks.size()))
    file.refuse(key, "a list with an entry for each layer");
  const auto is_listed = [&](Index layer) {
    const InputJson& type = file.fields()[key][layer];
    if (type == "full_attention") return false;
    if (type != "sliding_attention") file.unsupported(key, "a list of full_attention and sliding_attention");
    if (window == 0) file.refuse(key, "all full_attention, since there is no sliding_window");
    return true;
  };
  for (Index layer = 0; layer < model.layers(); ++layer)
    model.blocks[layer].attention.window = (file.has(key) ? is_listed(layer) : slides(layer)) ? window : 0;
}

}  // namespace xdna_gemm::model
