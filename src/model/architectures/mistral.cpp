// Mistral: Llama's layers, with a sliding window.
#include "src/model/architecture.hpp"

namespace xdna_gemm::model {

ModelDescription mistral(const ConfigFile& file) {
  ModelDescription model = llama_like(file, {.positions = 131072, .key_heads = 8});
  add_windows(file, 4096, [](Index /*layer*/) { return true; }, model);
  model.rotaries = {read_rotary(rope_parameters(file), model)};
  return model;
}

}  // namespace xdna_gemm::model
