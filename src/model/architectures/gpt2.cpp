// GPT-2: learned positions, LayerNorm, and an MLP with GELU.
#include <cmath>

#include "src/model/architecture.hpp"
#include "xdna_gemm/workload.hpp"

namespace xdna_gemm {

ModelDescription describe_gpt2(const Gpt2Shape& shape) {
  model::check_figure("layers", shape.layers, max_model_layers);
  model::check_figure("channels", shape.channels);
  if (shape.mlp_channels != 0) model::check_figure("MLP channels", shape.mlp_channels);
  model::check_figure("vocabulary", shape.vocabulary);
  model::check_figure("vocabulary multiple", shape.vocabulary_multiple);
  const Index channels = shape.channels;
  const Index wide = shape.mlp_channels == 0 ? 4 * channels : shape.mlp_channels;
  const Index heads = shape.heads != 0 ? shape.heads : channels % 64 == 0 ? channels / 64 : 1;
  if (heads < 1 || channels % heads != 0)
    fail(ErrorCode::invalid_argument, "a model's heads cannot be {}: use a divisor of its {} channels", heads,
         channels);
  const Index head_channels = channels / heads;
  ModelDescription model{.type = "gpt2",
                         .class_name = "GPT2LMHeadModel",
                         .channels = channels,
                         .vocabulary = shape.vocabulary,
                         .padded_vocabulary = shape.padded_vocabulary(),
                         .positions = 1024,
                         .norm_epsilon = 1e-5F,
                         .token_embedding = "transformer.wte",
                         .position_embedding = "transformer.wpe",
                         .final_norm = {NormKind::layer, "transformer.ln_f"},
                         .ties_head = true,
                         .head_needs_bf16 = true,
                         .trains_head_at_once = true,
                         .unstored_prefix = "transformer.",
                         .stores_transposed = true};
  for (Index layer = 0; layer < shape.layers; ++layer) {
    model.blocks.push_back({
        .name = fmt::format("transformer.h.{}", layer),
        .attention_norm = {NormKind::layer, "ln_1"},
        .qkv = {channels, {{"attn.c_attn", 3 * channels}}, true},
        .attention = {heads, heads, head_channels, 1 / std::sqrt(static_cast<float>(head_channels))},
        .attention_projection = {channels, {{"attn.c_proj", channels}}, true},
        .mlp_norm = {NormKind::layer, "ln_2"},
        .fc = {channels, {{"mlp.c_fc", wide}}, true},
        .mlp = MlpKind::gelu,
        .mlp_projection = {wide, {{"mlp.c_proj", channels}}, true},
    });
  }
  return model;
}

ModelDescription model::gpt2(const ConfigFile& file) {
  file.require("activation_function", {"gelu_new", "gelu_pytorch_tanh", "gelu_fast"});  // one formula
  file.require("tie_word_embeddings", {true});
  file.require("scale_attn_weights", {true});
  file.require("scale_attn_by_inverse_layer_idx", {false});
  file.require("add_cross_attention", {false});
  file.require("pruned_heads", {InputJson::object()});

  // Transformers also takes a generic name for some sizes, and prefers it.
  const auto size = [&](const char* generic, const char* own, Index fallback, Index most = max_width) {
    return file.size(generic, file.size(own, fallback, most), most);
  };
  const Gpt2Shape small;
  const Gpt2Shape shape{.layers = size("num_hidden_layers", "n_layer", small.layers, max_model_layers),
                        .channels = size("hidden_size", "n_embd", small.channels),
                        .vocabulary = file.size("vocab_size", small.vocabulary, max_width),
                        .mlp_channels = file.size("n_inner", 0, max_width),
                        .heads = size("num_attention_heads", "n_head", 12)};
  if (shape.channels % shape.heads != 0)
    file.refuse("n_head", fmt::format("a divisor of n_embd, which is {}", shape.channels));
  ModelDescription model = describe_gpt2(shape);
  model.positions = size("max_position_embeddings", "n_positions", model.positions);
  model.norm_epsilon = static_cast<float>(file.positive("layer_norm_epsilon", 1e-5, 1));
  return model;
}

}  // namespace xdna_gemm
