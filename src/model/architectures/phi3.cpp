// Phi-3 and Phi-4-mini. Their files hold the stacked layers whole, and only a part of each head may turn.
#include "src/model/architecture.hpp"

namespace xdna_gemm::model {

ModelDescription phi3(const ConfigFile& file) {
  ModelDescription model = llama_like(file, {.positions = 4096, .norm_epsilon = 1e-5});
  for (BlockDescription& block : model.blocks) {
    block.qkv.modules = {{"self_attn.qkv_proj", block.qkv.out()}};
    block.fc.modules = {{"mlp.gate_up_proj", block.fc.out()}};
    block.attention.window = file.size("sliding_window", 0, max_positions);
  }

  const ConfigFile given = rope_parameters(file);
  InputJson rope = given.fields();
  rope["original_max_position_embeddings"] =
      file.size("original_max_position_embeddings", 4096, max_positions);
  const std::string kind = given.text("rope_type", given.text("type", "default"));
  rope["rope_type"] = kind == "su" || kind == "yarn" ? "longrope" : kind;  // its older names
  const auto head_channels = static_cast<double>(model.blocks.front().attention.head_channels);
  const auto turning = static_cast<Index>(head_channels * given.positive("partial_rotary_factor", 1, 1));
  if (turning == 0 || turning % 2 != 0)
    given.refuse("partial_rotary_factor", "a share of each head that is an even count of channels");
  model.rotaries = {read_rotary(file.with(rope), model, turning)};
  return model;
}

}  // namespace xdna_gemm::model
