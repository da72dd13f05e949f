#include "train/model_config.hpp"

#include "src/io/config_file.hpp"
#include "train/memory.hpp"

namespace gpt2 {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

// Far past any GPT-2, and low enough that no count of parameters overflows.
constexpr Index max_layers = 1 << 10;
constexpr Index max_dimension = 1 << 22;

void check_architecture(const xdna_gemm::ConfigFile& file) {
  file.require_type({"gpt2"}, "use a GPT-2");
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
  const xdna_gemm::ConfigFile file(folder / config_name, max_config_bytes);
  check_architecture(file);

  const xdna_gemm::Gpt2Shape shape = file.gpt2_shape(max_layers, max_dimension);
  const auto size = [&](const char* key, Index fallback) { return file.size(key, fallback, max_dimension); };
  Config config{.layers = shape.layers,
                .heads = size("num_attention_heads", size("n_head", Config{}.heads)),
                .channels = shape.channels,
                .mlp_channels = shape.mlp_channels != 0 ? shape.mlp_channels : 4 * shape.channels,
                .vocabulary = shape.vocabulary,
                .positions = size("max_position_embeddings", size("n_positions", Config{}.positions))};
  if (config.channels % config.heads != 0) {
    file.refuse("n_head", fmt::format("a divisor of n_embd, which is {}", config.channels));
  }
  if (const char* key = "layer_norm_epsilon"; file.has(key)) {
    const double epsilon = file.fields()[key].is_number() ? file.fields()[key].get<double>() : 0;
    if (epsilon <= 0 || epsilon > 1) file.refuse(key, "a number above 0 and at most 1");
    config.layer_norm_epsilon = static_cast<float>(epsilon);
  }
  check_memory(parameter_bytes(config), "the model in " + file.path().string(), "use a smaller one");
  return config;
}

std::string f32_config_text(const fs::path& folder) {
  json fields = xdna_gemm::read_json_object(folder / config_name, max_config_bytes);
  fields["architectures"] = json::array({"GPT2LMHeadModel"});
  for (const char* key : {"dtype", "torch_dtype"}) {
    if (fields.contains(key)) fields[key] = "float32";
  }
  return fields.dump(2) + "\n";
}

}  // namespace gpt2
