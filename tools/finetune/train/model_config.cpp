#include "train/model_config.hpp"

#include "support/config_file.hpp"
#include "train/memory.hpp"

namespace finetune {
namespace {

namespace fs = std::filesystem;
using json = xdna_gemm::InputJson;
using xdna_gemm::ConfigFile;

// Far past any model that fits a laptop, and low enough that no count of parameters overflows.
constexpr Index max_layers = 1 << 10;
constexpr Index max_dimension = 1 << 22;
constexpr Index max_positions = 1 << 24;  // f32 holds each exactly

// By Architecture.
constexpr std::array<const char*, 5> class_names{"GPT2LMHeadModel", "LlamaForCausalLM", "MistralForCausalLM",
                                                 "Qwen2ForCausalLM", "Qwen3ForCausalLM"};

Architecture architecture_of(const ConfigFile& file) {
  const std::string type =
      file.require_type({architecture_names.begin(), architecture_names.end()}, "use one of those");
  return static_cast<Architecture>(std::ranges::find(architecture_names, type) - architecture_names.begin());
}

double positive_number(const ConfigFile& file, const char* key, double fallback, double most) {
  if (!file.has(key)) return fallback;
  const double number = file.fields()[key].is_number() ? file.fields()[key].get<double>() : 0;
  if (number <= 0 || number > most) file.refuse(key, fmt::format("a number above 0 and at most {}", most));
  return number;
}

bool is_on(const ConfigFile& file, const char* key) {
  file.require(key, {false, true});
  return file.has(key) && file.fields()[key] == true;
}

Config gpt2_config(const ConfigFile& file) {
  file.require("architectures", {json::array({class_names[0]}), json::array({"GPT2Model"})});
  file.require("activation_function", {"gelu_new", "gelu_pytorch_tanh", "gelu_fast"});  // one formula
  file.require("tie_word_embeddings", {true});
  file.require("scale_attn_weights", {true});
  file.require("scale_attn_by_inverse_layer_idx", {false});
  file.require("add_cross_attention", {false});
  file.require("pruned_heads", {json::object()});

  const xdna_gemm::Gpt2Shape shape = file.gpt2_shape(max_layers, max_dimension);
  const auto size = [&](const char* key, Index fallback) { return file.size(key, fallback, max_dimension); };
  const Config config{
      .layers = shape.layers,
      .heads = size("num_attention_heads", size("n_head", Config{}.heads)),
      .channels = shape.channels,
      .mlp_channels = shape.mlp_channels != 0 ? shape.mlp_channels : 4 * shape.channels,
      .vocabulary = shape.vocabulary,
      .positions = size("max_position_embeddings", size("n_positions", Config{}.positions)),
      .layer_norm_epsilon = static_cast<float>(positive_number(file, "layer_norm_epsilon", 1e-5, 1))};
  if (config.channels % config.heads != 0) {
    file.refuse("n_head", fmt::format("a divisor of n_embd, which is {}", config.channels));
  }
  return config;
}

// Transformers 5 writes rope_parameters, but prefers the older rope_scaling if there are both.
RotaryConfig rotary_config(const ConfigFile& file, Index positions) {
  constexpr double most = 1e12;
  const ConfigFile rope = file.part(file.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  for (const ConfigFile* place : {&file, &rope}) place->require("partial_rotary_factor", {1});
  const char* const kind = rope.has("rope_type") ? "rope_type" : "type";
  rope.require(kind, {"default", "llama3"});
  for (const char* per_layer : {"full_attention", "sliding_attention"}) rope.require(per_layer, {nullptr});
  RotaryConfig rotary{
      positive_number(rope, "rope_theta", positive_number(file, "rope_theta", 10000, most), most)};
  if (!rope.has(kind) || rope.fields()[kind] == "default") return rotary;
  for (const auto& [key, value] :
       {std::pair("factor", &rotary.factor), std::pair("low_freq_factor", &rotary.low_turns),
        std::pair("high_freq_factor", &rotary.high_turns)}) {
    if (!rope.has(key)) rope.refuse(key, "given");
    *value = positive_number(rope, key, 0, most);
  }
  if (rotary.high_turns <= rotary.low_turns) rope.refuse("high_freq_factor", "above low_freq_factor");
  rotary.original_positions =
      static_cast<double>(rope.size("original_max_position_embeddings", positions, max_positions));
  return rotary;
}

// A context that fits in a sliding window is computed as if there were none, so the window is the limit.
Index window_of(const ConfigFile& file, Architecture architecture) {
  const bool slides = architecture == Architecture::mistral ||
                      (architecture != Architecture::llama && is_on(file, "use_sliding_window"));
  if (!slides) return max_positions;
  return file.size("sliding_window", file.fields().contains("sliding_window") ? max_positions : 4096,
                   max_positions);
}

Config llama_config(const ConfigFile& file, Architecture architecture) {
  file.require("architectures", {json::array({class_names[static_cast<std::size_t>(architecture)]})});
  file.require("hidden_act", {"silu", "swish"});
  const xdna_gemm::LlamaSizes sizes = file.llama_sizes(max_layers, max_dimension);
  if (sizes.heads % sizes.key_heads != 0)
    file.refuse("num_key_value_heads", "a divisor of num_attention_heads");
  if (sizes.head_channels % 2 != 0 || sizes.heads * sizes.head_channels > max_dimension)
    file.refuse("head_dim", fmt::format("even, and at most {} over all heads", max_dimension));
  const bool is_llama = architecture == Architecture::llama;
  const bool attention_bias =
      (is_llama || architecture == Architecture::qwen3) && is_on(file, "attention_bias");
  const Index positions = file.size("max_position_embeddings", is_llama ? 2048 : 32768, max_positions);
  return {.layers = sizes.layers,
          .heads = sizes.heads,
          .channels = sizes.channels,
          .mlp_channels = sizes.mlp_channels,
          .vocabulary = sizes.vocabulary,
          .positions = std::min(positions, window_of(file, architecture)),
          .layer_norm_epsilon = static_cast<float>(positive_number(file, "rms_norm_eps", 1e-6, 1)),
          .architecture = architecture,
          .key_heads = sizes.key_heads,
          .head_channels = sizes.head_channels,
          .ties_head = is_on(file, "tie_word_embeddings"),
          .has_qkv_bias = attention_bias || architecture == Architecture::qwen2,
          .has_projection_bias = attention_bias,
          .has_mlp_bias = is_llama && is_on(file, "mlp_bias"),
          .rotary = rotary_config(file, positions)};
}

}  // namespace

Config read_config(const fs::path& folder) {
  if (!fs::is_directory(folder)) {
    fail(ErrorCode::io,
         "{} is not a folder: give one that holds config.json, as `hf download --local-dir` makes",
         folder.string());
  }
  if (!fs::exists(folder / config_name) && fs::exists(folder / adapter_config_name)) {
    fail(ErrorCode::invalid_argument,
         "{0} holds an adapter: give it as --adapter {0}, and the model that it adapts as --model",
         folder.string());
  }
  const ConfigFile file(folder / config_name, max_config_bytes);
  const Architecture architecture = architecture_of(file);
  file.require("quantization_config", {nullptr});
  const Config config =
      architecture == Architecture::gpt2 ? gpt2_config(file) : llama_config(file, architecture);
  check_memory(Parameters::count({config, Packing{.blocks = true, .tables = true}}).bytes(),
               "the model in " + file.path().string(), "use a smaller one");
  return config;
}

std::string saved_config_text(const fs::path& folder, std::string_view dtype) {
  const ConfigFile file(folder / config_name, max_config_bytes);
  json fields = file.fields();
  fields["architectures"] = json::array({class_names[static_cast<std::size_t>(architecture_of(file))]});
  fields.erase("_name_or_path");  // where someone once kept the base model
  for (const char* key : {"dtype", "torch_dtype"}) {
    if (fields.contains(key)) fields[key] = dtype;
  }
  return fields.dump(2) + "\n";
}

std::vector<Token> read_end_tokens(const fs::path& folder) {
  std::vector<Token> tokens;
  for (const char* name : {generation_config_name, config_name}) {
    if (!tokens.empty() || !fs::exists(folder / name)) continue;
    const json listed =
        xdna_gemm::read_json_object(folder / name, max_config_bytes).value("eos_token_id", json());
    for (const json& token : listed) {  // a lone number counts as a list of one
      if (token.is_number_unsigned()) tokens.push_back(token.get<Token>());
    }
  }
  return tokens;
}

std::string with_end_tokens(std::string_view config_text, std::span<const Token> tokens) {
  json fields = xdna_gemm::parse_json(config_text);
  fields["eos_token_id"] =
      tokens.size() == 1 ? json(tokens[0]) : json(std::vector(tokens.begin(), tokens.end()));
  return fields.dump(2) + "\n";
}

}  // namespace finetune
