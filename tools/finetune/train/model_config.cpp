#include "train/model_config.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "text/json_file.hpp"
#include "train/memory.hpp"

namespace gpt2 {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

// Far past any GPT-2, and low enough that no count of parameters overflows.
constexpr Index max_layers = 1 << 10;
constexpr Index max_dimension = 1 << 22;

// A key that is absent or null has Transformers' default.
struct ConfigFile {
  fs::path path;
  json fields = read_json_object(path, max_config_bytes);

  bool has(const char* key) const { return fields.contains(key) && !fields[key].is_null(); }

  [[noreturn]] void refuse(const char* key, std::string_view expected) const {
    fail(ErrorCode::bad_file, "{} has {} = {:.80}, but this program needs {}", path.string(), key,
         fields.value(key, json()).dump(), expected);
  }

  void require(const char* key, const std::vector<json>& supported) const {
    if (has(key) && std::ranges::count(supported, fields[key]) == 0) refuse(key, supported.front().dump());
  }

  Index size(const char* key, Index fallback, Index most = max_dimension) const {
    if (!has(key)) return fallback;
    const json& value = fields[key];
    if (!value.is_number_unsigned() || value.get<Index>() < 1 || value.get<Index>() > most) {
      refuse(key, fmt::format("a whole number from 1 to {}", most));
    }
    return value.get<Index>();
  }
};

void check_architecture(const ConfigFile& file) {
  if (!file.has("model_type")) file.refuse("model_type", "\"gpt2\"");
  file.require("model_type", {"gpt2"});
  file.require("architectures", {json::array({"GPT2LMHeadModel"}), json::array({"GPT2Model"})});
  file.require("activation_function", {"gelu_new", "gelu_pytorch_tanh", "gelu_fast"});  // one formula
  file.require("tie_word_embeddings", {true});
  file.require("scale_attn_weights", {true});
  file.require("scale_attn_by_inverse_layer_idx", {false});
  file.require("add_cross_attention", {false});
  file.require("pruned_heads", {json::object()});
  file.require("quantization_config", {nullptr});
}

}  // namespace

Config read_config(const fs::path& folder) {
  if (!fs::is_directory(folder)) {
    fail(ErrorCode::io,
         "{} is not a folder: give one that holds config.json, as `hf download --local-dir` makes",
         folder.string());
  }
  const ConfigFile file{folder / config_name};
  check_architecture(file);

  // Transformers also takes its generic name for each size, and prefers it.
  Config config;
  config.layers = file.size("num_hidden_layers", file.size("n_layer", config.layers, max_layers), max_layers);
  config.heads = file.size("num_attention_heads", file.size("n_head", config.heads));
  config.channels = file.size("hidden_size", file.size("n_embd", config.channels));
  config.positions = file.size("max_position_embeddings", file.size("n_positions", config.positions));
  config.mlp_channels = file.size("n_inner", 4 * config.channels);
  config.vocabulary = file.size("vocab_size", config.vocabulary);
  if (config.channels % config.heads != 0) {
    file.refuse("n_head", fmt::format("a divisor of n_embd, which is {}", config.channels));
  }
  if (const char* key = "layer_norm_epsilon"; file.has(key)) {
    const double epsilon = file.fields[key].is_number() ? file.fields[key].get<double>() : 0;
    if (epsilon <= 0 || epsilon > 1) file.refuse(key, "a number above 0 and at most 1");
    config.layer_norm_epsilon = static_cast<float>(epsilon);
  }
  check_memory(parameter_bytes(config), "the model in " + file.path.string(), "use a smaller one");
  return config;
}

std::string f32_config_text(const fs::path& folder) {
  json fields = read_json_object(folder / config_name, max_config_bytes);
  fields["architectures"] = json::array({"GPT2LMHeadModel"});
  for (const char* key : {"dtype", "torch_dtype"}) {
    if (fields.contains(key)) fields[key] = "float32";
  }
  return fields.dump(2) + "\n";
}

}  // namespace gpt2
