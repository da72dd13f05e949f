// Llama 2 and 3, and SmolLM2.
#include "src/model/architecture.hpp"

namespace xdna_gemm::model {

ModelDescription llama(const ConfigFile& file) {
  ModelDescription model = llama_like(file, {});
  add_attention_biases(file, model);
  add_mlp_biases(file, model);
  model.rotaries = {read_rotary(rope_parameters(file), model)};
  return model;
}

}  // namespace xdna_gemm::model
