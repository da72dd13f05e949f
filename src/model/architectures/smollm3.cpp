// SmolLM3: Llama's layers, of which every fourth has no positions.
#include "src/model/architecture.hpp"

namespace xdna_gemm::model {

ModelDescription smollm3(const ConfigFile& file) {
  ModelDescription model = llama_like(file, {.positions = 32768, .key_heads = 4, .ties_head = true});
  add_attention_biases(file, model);
  add_mlp_biases(file, model);
  model.rotaries = {read_rotary(rope_parameters(file, 2e6), model)};

  constexpr const char* key = "no_rope_layers";  // despite its name, 1 means that the layer turns
  const InputJson listed = file.fields().value(key, InputJson());
  const auto is_flag = [](const InputJson& entry) { return entry == 0 || entry == 1; };
  if (file.has(key) && (!listed.is_array() || listed.size() < model.blocks.size() ||
                        !std::all_of(listed.begin(), listed.end(), is_flag)))
    file.refuse(key, "a list of 0 or 1 for each layer");
  const Index interval = file.size("no_rope_layer_interval", 4, max_dimension);
  for (Index layer = 0; layer < model.layers(); ++layer) {
    if (file.has(key) ? listed[layer] == 0 : (layer + 1) % interval == 0)
      model.blocks[layer].attention.rotary.reset();
  }
  const bool slides = file.is_on("use_sliding_window");
  add_windows(file, 0, [&](Index layer) { return slides && !model.blocks[layer].attention.rotary; }, model);
  return model;
}

}  // namespace xdna_gemm::model
