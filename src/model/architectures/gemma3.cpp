// Gemma 3, for text. Five layers in six see only a window, with rotary positions of their own, and each half
// of a block has a norm on both sides.
#include <cmath>

#include "src/model/architecture.hpp"

namespace xdna_gemm::model {
namespace {

// For layers with no window, and then for those with one.
std::vector<RotaryDescription> gemma_rotaries(const ConfigFile& file, const ModelDescription& model) {
  const ConfigFile both = file.part("rope_parameters");
  for (const char* key : {"rope_type", "type", "rope_theta"}) {
    if (both.has(key)) file.refuse("rope_parameters", "given for full_attention and for sliding_attention");
  }
  file.require("partial_rotary_factor", {1});
  InputJson full = file.has("rope_parameters") ? both.part("full_attention").fields()
                                               : InputJson{{"rope_type", "default"}};
  full.update(file.part("rope_scaling").fields());
  full.emplace("rope_theta", file.positive("rope_theta", 1e6));
  InputJson sliding = both.part("sliding_attention").fields();
  sliding.emplace("rope_theta", file.positive("rope_local_base_freq", 1e4));
  return {read_rotary(file.with(full), model), read_rotary(file.with(sliding), model)};
}

}  // namespace

ModelDescription gemma3(const ConfigFile& file) {
  file.require("hidden_activation", {"gelu_pytorch_tanh", "gelu_new", "gelu_fast"});  // one formula
  file.require("use_bidirectional_attention", {false});
  for (const char* key : {"attn_logit_softcapping", "final_logit_softcapping"}) file.require(key, {nullptr});
  ModelDescription model = llama_like(file, {.positions = 131072,
                                             .key_heads = 4,
                                             .head_channels = 256,
                                             .ties_head = true,
                                             .mlp = MlpKind::gated_gelu});
  add_attention_biases(file, model);
  const Index pattern = file.size("sliding_window_pattern", 6, max_dimension);
  add_windows(file, 4096, [&](Index layer) { return (layer + 1) % pattern != 0; }, model);
  model.rotaries = gemma_rotaries(file, model);
  model.embedding_scale = std::sqrt(static_cast<float>(model.channels));

  constexpr NormKind norm = NormKind::rms_plus_one;
  model.final_norm.kind = norm;
  for (BlockDescription& block : model.blocks) {
    block.attention_norm.kind = norm;
    block.query_norm = {norm, "self_attn.q_norm"};
    block.key_norm = {norm, "self_attn.k_norm"};
    block.attention.scale = static_cast<float>(1 / std::sqrt(file.positive("query_pre_attn_scalar", 256)));
    block.attention.rotary = block.attention.window == 0 ? 0 : 1;
    block.attention_output_norm = {norm, "post_attention_layernorm"};
    block.mlp_norm = {norm, "pre_feedforward_layernorm"};
    block.mlp_output_norm = {norm, "post_feedforward_layernorm"};
  }
  return model;
}

}  // namespace xdna_gemm::model
