// Qwen2 adds a bias to Q, K and V. Qwen3 normalises each head of Q and K instead.
#include "src/model/architecture.hpp"

namespace xdna_gemm::model {
namespace {

ModelDescription qwen(const ConfigFile& file, Index default_head_channels) {
  ModelDescription model =
      llama_like(file, {.positions = 32768, .key_heads = 32, .head_channels = default_head_channels});
  const Index first_sliding = file.size("max_window_layers", 28, max_dimension, 0);
  InputJson fields = file.fields();
  if (!file.is_on("use_sliding_window")) fields["sliding_window"] = nullptr;
  add_windows(file.with(fields), 4096, [&](Index layer) { return layer >= first_sliding; }, model);
  model.rotaries = {read_rotary(rope_parameters(file), model)};
  return model;
}

}  // namespace

ModelDescription qwen2(const ConfigFile& file) {
  ModelDescription model = qwen(file, 0);
  for (BlockDescription& block : model.blocks) block.qkv.has_bias = true;
  return model;
}

ModelDescription qwen3(const ConfigFile& file) {
  ModelDescription model = qwen(file, 128);
  add_attention_biases(file, model);
  for (BlockDescription& block : model.blocks) {
    block.query_norm = {NormKind::rms, "self_attn.q_norm"};
    block.key_norm = {NormKind::rms, "self_attn.k_norm"};
  }
  return model;
}

}  // namespace xdna_gemm::model
