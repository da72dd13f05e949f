// The input is an adapter_config.json, and the adapter's weights as write_safetensors takes them.
#include <cmath>

#include "tests/fuzz/input_files.hpp"
#include "tests/fuzz/properties.hpp"
#include "tests/fuzz/target.hpp"
#include "train/adapter.hpp"
#include "train/model_folder.hpp"

namespace xdna_gemm::fuzz {
namespace {

const finetune::Config adapted_config = parse_model_config(R"({"model_type": "llama", "num_hidden_layers": 1,
"num_attention_heads": 1, "hidden_size": 2, "intermediate_size": 3, "vocab_size": 3, "tie_word_embeddings": true})");

void save_adapter(const finetune::Parameters& adapter) {
  scratch().file(finetune::adapter_config_name, finetune::adapter_config_text(adapter.layout(), "/model"));
  finetune::save_tensors(adapter, scratch() / finetune::adapter_weights_name);
}

std::vector<std::string> adapter_seeds() {
  save_adapter(finetune::new_adapter({adapted_config, finetune::Lora{2, 3, {"q_proj", "up_proj"}}}, 0));
  return {join_parts({contents_of(scratch() / finetune::adapter_config_name),
                      safetensors_input(scratch() / finetune::adapter_weights_name)})};
}

bool run_adapter(std::string_view input) {
  const auto parts = split_parts(input, 2);
  scratch().file(finetune::adapter_config_name, parts[0]);
  write_safetensors(finetune::adapter_weights_name, parts[1]);
  std::optional<finetune::Parameters> adapter;
  if (refusal([&] { adapter.emplace(finetune::load_adapter(scratch().path(), adapted_config)); }))
    return false;
  require(std::isfinite(adapter->layout().lora.value_or(finetune::Lora{}).scale()), "the scale is finite");
  save_adapter(*adapter);
  require(same_bytes(finetune::load_adapter(scratch().path(), adapted_config).values(), adapter->values()),
          "an adapter survives saving and loading");
  return true;
}

}  // namespace

const Target adapter_target{"adapter", adapter_seeds, run_adapter, true};

}  // namespace xdna_gemm::fuzz
