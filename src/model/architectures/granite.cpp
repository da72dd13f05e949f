// Granite: Llama's layers, with four scales. Granite 4 has a type of its own, even with no experts and no
// Mamba.
#include "src/model/architecture.hpp"

namespace xdna_gemm::model {
namespace {

ModelDescription scaled(const ConfigFile& file, const Defaults& defaults) {
  const auto scale = [&](const char* key) { return static_cast<float>(file.positive(key, 1)); };
  ModelDescription model = llama_like(file, defaults);
  add_attention_biases(file, model);
  model.embedding_scale = scale("embedding_multiplier");
  model.logit_scale = 1 / scale("logits_scaling");
  for (BlockDescription& block : model.blocks) {
    block.attention.scale = scale("attention_multiplier");
    block.branch_scale = scale("residual_multiplier");
  }
  return model;
}

}  // namespace

ModelDescription granite(const ConfigFile& file) {
  ModelDescription model = scaled(file, {});
  add_mlp_biases(file, model);
  model.rotaries = {read_rotary(rope_parameters(file), model)};
  return model;
}

ModelDescription granite4(const ConfigFile& file) {
  if (file.size("num_local_experts", 8, max_dimension, 0) != 0) file.unsupported("num_local_experts", "0");
  ModelDescription model = scaled(file, {.mlp_width_key = "shared_intermediate_size"});
  const char* const key = file.has("layers_block_type") ? "layers_block_type" : "layer_types";
  const InputJson types = file.fields().value(key, InputJson());
  const auto attends = [](const InputJson& type) { return type == "attention" || type == "full_attention"; };
  if (!types.is_array() || types.size() != model.blocks.size() ||
      !std::all_of(types.begin(), types.end(), attends))
    file.unsupported(key, "attention for every layer");

  const bool turns = file.text("position_embedding_type", "") == "rope";
  if (turns) model.rotaries = {read_rotary(rope_parameters(file), model)};
  for (BlockDescription& block : model.blocks) {
    if (!turns) block.attention.rotary.reset();
    block.fc.modules = {{"shared_mlp.input_linear", block.fc.out()}};
    block.mlp_projection.modules.front().name = "shared_mlp.output_linear";
  }
  return model;
}

}  // namespace xdna_gemm::model
