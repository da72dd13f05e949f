// The input is a model's config.json, an index of shards, and one file of weights as write_safetensors takes
// it.
#include "tests/fuzz/input_files.hpp"
#include "tests/fuzz/properties.hpp"
#include "tests/fuzz/target.hpp"
#include "train/model_folder.hpp"
#include "xdna_gemm/manifest.hpp"

namespace xdna_gemm::fuzz {
namespace {

std::vector<std::string> model_seeds() {
  const std::string config = R"({"model_type": "gpt2", "architectures": ["GPT2Model"], "n_layer": 1,
"n_head": 2, "n_embd": 4, "n_inner": null, "n_positions": 2, "vocab_size": 3, "layer_norm_epsilon": 1e-6,
"activation_function": "gelu_new", "tie_word_embeddings": true, "torch_dtype": "float16"})";
  scratch().file(gpt2::config_name, config);
  gpt2::save_tensors(gpt2::Parameters(gpt2::read_config(scratch().path())), scratch() / "seed.safetensors");
  const std::string weights = safetensors_input(scratch() / "seed.safetensors");

  const SafetensorsReader plain(scratch() / "seed.safetensors");
  std::vector<TensorInfo> renamed{{"lm_head.weight", {3, 4}}, {"h.0.attn.bias", {1}}};
  for (const TensorInfo& tensor : plain.tensors())
    renamed.push_back({"transformer." + tensor.name, tensor.shape});
  SafetensorsWriter writer(scratch() / "seed.safetensors", renamed);
  for (const TensorInfo& tensor : renamed)
    writer.write(tensor.name, std::vector<float>(tensor.element_count()));
  writer.commit();
  return {join_parts({config, "", weights}),
          join_parts({config, R"({"weight_map": {"wte.weight": "shard", "wpe.weight": "shard"}})",
                      safetensors_input(scratch() / "seed.safetensors")})};
}

bool run_model(std::string_view input) {
  const std::filesystem::path& folder = scratch().path();
  const auto parts = split_parts(input, 3);
  scratch().file(gpt2::config_name, parts[0]);
  write_or_remove("model.safetensors.index.json", parts[1]);
  for (const char* name : {gpt2::weights_name, "shard"}) std::filesystem::remove(folder / name);
  write_safetensors(parts[1].empty() ? gpt2::weights_name : "shard", parts[2]);

  Gpt2Shape shape;
  const bool has_shape = !refusal([&] { shape = read_gpt2_config(folder); });
  if (has_shape) refusal([&] { training_workload(shape); });
  refusal([&] { training_workload(read_model_config(folder), 1, Weights::trained); });
  std::optional<gpt2::Parameters> weights;
  if (refusal([&] { weights.emplace(gpt2::load_weights(folder)); })) return false;
  const gpt2::Config& config = weights->config();
  require(has_shape && shape.layers == config.layers && shape.channels == config.channels &&
              shape.vocabulary == config.vocabulary,
          "a manifest is made for the model that is trained");

  scratch().file(gpt2::config_name, gpt2::f32_config_text(folder));
  gpt2::save_tensors(*weights, folder / gpt2::weights_name);
  const gpt2::Parameters again = gpt2::load_weights(folder);
  require(again.config() == config && same_bytes(again.values(), weights->values()),
          "a model survives saving and loading");
  return true;
}

}  // namespace

const Target model_target{"model", model_seeds, run_model, true};

}  // namespace xdna_gemm::fuzz
