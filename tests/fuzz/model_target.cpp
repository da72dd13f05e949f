// The input is a model's config.json, an index of shards, and one file of weights as write_safetensors takes
// it.
#include "tests/fuzz/input_files.hpp"
#include "tests/fuzz/properties.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/support/tiny_models.hpp"
#include "train/model_folder.hpp"
#include "xdna_gemm/manifest.hpp"

namespace xdna_gemm::fuzz {
namespace {

std::string zero_weights(const std::string& config) {
  scratch().file(finetune::config_name, config);
  finetune::save_tensors(finetune::Parameters(finetune::read_config(scratch().path())),
                         scratch() / "seed.safetensors");
  return safetensors_input(scratch() / "seed.safetensors");
}

std::vector<std::string> model_seeds() {
  const std::string config = R"({"model_type": "gpt2", "architectures": ["GPT2Model"], "n_layer": 1,
"n_head": 2, "n_embd": 4, "n_inner": null, "n_positions": 2, "vocab_size": 3, "layer_norm_epsilon": 1e-6,
"activation_function": "gelu_new", "tie_word_embeddings": true, "torch_dtype": "float16"})";
  const std::string weights = zero_weights(config);

  const SafetensorsReader plain(scratch() / "seed.safetensors");
  std::vector<TensorInfo> renamed{{"lm_head.weight", {3, 4}}, {"h.0.attn.bias", {1}}};
  for (const TensorInfo& tensor : plain.tensors())
    renamed.push_back({"transformer." + tensor.name, tensor.shape});
  SafetensorsWriter writer(scratch() / "seed.safetensors", renamed);
  for (const TensorInfo& tensor : renamed)
    writer.write(tensor.name, std::vector<float>(tensor.element_count()));
  writer.commit();
  const std::string shard = safetensors_input(scratch() / "seed.safetensors");

  const std::string qwen = R"({"model_type": "qwen3", "num_hidden_layers": 1, "num_attention_heads": 2,
"num_key_value_heads": 1, "hidden_size": 3, "head_dim": 2, "intermediate_size": 2, "vocab_size": 3,
"attention_bias": true, "use_sliding_window": true, "sliding_window": 8, "rope_scaling": {"rope_type": "llama3",
"factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 4}})";
  std::vector<std::string> seeds{
      join_parts({config, "", weights}),
      join_parts({config, R"({"weight_map": {"wte.weight": "shard", "wpe.weight": "shard"}})", shard}),
      join_parts({qwen, "", zero_weights(qwen)})};
  for (const std::string& each : test::tiny_configs())
    seeds.push_back(join_parts({each, "", zero_weights(each)}));
  return seeds;
}

bool run_model(std::string_view input) {
  const std::filesystem::path& folder = scratch().path();
  const auto parts = split_parts(input, 3);
  scratch().file(finetune::config_name, parts[0]);
  write_or_remove("model.safetensors.index.json", parts[1]);
  for (const char* name : {finetune::weights_name, "shard"}) std::filesystem::remove(folder / name);
  write_safetensors(parts[1].empty() ? finetune::weights_name : "shard", parts[2]);

  refusal([&] { training_workload(read_model_config(folder), 1, Weights::trained); });
  std::optional<finetune::Parameters> weights;
  if (refusal([&] { weights.emplace(finetune::load_weights(folder)); })) return false;
  const finetune::Config& config = weights->config();

  scratch().file(finetune::config_name, finetune::saved_config_text(folder));
  finetune::save_tensors(*weights, folder / finetune::weights_name);
  const finetune::Parameters again = finetune::load_weights(folder);
  require(again.config() == config && same_bytes(again.values(), weights->values()),
          "a model survives saving and loading");
  return true;
}

}  // namespace

const Target model_target{"model", model_seeds, run_model, true};

}  // namespace xdna_gemm::fuzz
