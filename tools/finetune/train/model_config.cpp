#include "train/model_config.hpp"

#include "support/parse_json.hpp"
#include "train/memory.hpp"

namespace finetune {
namespace {

namespace fs = std::filesystem;
using json = xdna_gemm::InputJson;

}  // namespace

Config read_config(const fs::path& folder) {
  if (!fs::is_directory(folder)) {
    fail(ErrorCode::io,
         "{} is not a folder: give one that holds config.json, or a hub name such as Qwen/Qwen3-0.6B",
         folder.string());
  }
  if (!fs::exists(folder / config_name) && fs::exists(folder / adapter_config_name)) {
    fail(ErrorCode::invalid_argument, "{0} holds an adapter: give it as --adapter {0}", folder.string());
  }
  Config config = xdna_gemm::read_model_config(folder / config_name);
  check_memory(Parameters::count({config, Packing{.blocks = true, .tables = true}}).bytes(),
               "the model in " + folder.string(), "use a smaller one");
  return config;
}

std::string saved_config_text(const fs::path& folder, std::string_view dtype) {
  json fields = xdna_gemm::read_json_object(folder / config_name, max_config_bytes);
  fields["architectures"] = json::array({xdna_gemm::read_model_config(folder / config_name).class_name});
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
