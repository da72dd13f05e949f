// From a config to its architecture, and what no architecture here can honour.
#include <fmt/ranges.h>

#include <ranges>

#include "src/model/architecture.hpp"

namespace xdna_gemm {
namespace {

constexpr std::uint64_t max_config_bytes = 4 << 20;

constexpr const char* pytorch_route =
    "Any other model can be tuned in PyTorch with xdna_gemm.torch.convert, and planned from a manifest that "
    "is "
    "recorded there: see docs/python.md";

struct Architecture {
  std::string_view type;
  std::string_view body_class;  // without the head
  std::string_view whole_class;
  ModelDescription (*describe)(const ConfigFile& file);
};

constexpr Architecture architectures[] = {
    {"gemma3_text", "Gemma3TextModel", "Gemma3ForCausalLM", model::gemma3},
    {"gpt2", "GPT2Model", "GPT2LMHeadModel", model::gpt2},
    {"granite", "GraniteModel", "GraniteForCausalLM", model::granite},
    {"granitemoehybrid", "GraniteMoeHybridModel", "GraniteMoeHybridForCausalLM", model::granite4},
    {"llama", "LlamaModel", "LlamaForCausalLM", model::llama},
    {"mistral", "MistralModel", "MistralForCausalLM", model::mistral},
    {"phi3", "Phi3Model", "Phi3ForCausalLM", model::phi3},
    {"qwen2", "Qwen2Model", "Qwen2ForCausalLM", model::qwen2},
    {"qwen3", "Qwen3Model", "Qwen3ForCausalLM", model::qwen3},
    {"smollm3", "SmolLM3Model", "SmolLM3ForCausalLM", model::smollm3},
};

const Architecture& architecture_of(const ConfigFile& file) {
  if (!file.has("model_type"))
    fail(ErrorCode::bad_file, "{} lacks the field 'model_type'", file.path().string());
  const std::string type = file.text("model_type", "");
  const auto* const found = std::ranges::find(architectures, type, &Architecture::type);
  if (found != std::end(architectures)) return *found;
  std::vector<std::string_view> types;
  std::ranges::transform(architectures, std::back_inserter(types), &Architecture::type);
  fail(ErrorCode::unsupported, "{}: model_type is '{:.80}', not one of {}. {}", file.path().string(), type,
       fmt::join(types, ", "), pytorch_route);
}

// A classifier or a draft model shares its type with the language model. FSDP puts its name before a class's,
// and a body is the whole model if the head is tied.
void check_class(const ConfigFile& file, const Architecture& architecture, bool ties_head) {
  std::vector<InputJson> accepted{InputJson::array({architecture.whole_class}), InputJson::array(),
                                  InputJson::array({fmt::format("FSDP{}", architecture.whole_class)})};
  if (ties_head) accepted.push_back(InputJson::array({architecture.body_class}));
  file.require("architectures", accepted);
}

ModelDescription describe_config(const ConfigFile& file) {
  const Architecture& architecture = architecture_of(file);
  for (const char* key : {"quantization_config", "draft_vocab_size", "per_layer_config"})
    file.require(key, {nullptr, InputJson::object()});
  file.require("is_causal", {true});
  file.require("transformers_weights", {nullptr, "model.safetensors"});
  ModelDescription model = architecture.describe(file);
  check_class(file, architecture, model.ties_head);
  model.type = architecture.type;
  model.class_name = architecture.whole_class;
  return model;
}

}  // namespace

ModelDescription read_model_config(const std::filesystem::path& path) {
  std::error_code ignored;  // opening the file reports it
  const std::filesystem::path file =
      std::filesystem::is_directory(path, ignored) ? path / "config.json" : path;
  return describe_config({file, read_json_object(file, max_config_bytes), pytorch_route});
}

ModelDescription parse_model_config(std::string_view text) {
  return describe_config({"the config", parse_json(text), pytorch_route});
}

}  // namespace xdna_gemm
