#include "common/hub.hpp"

#include <algorithm>
#include <cctype>
#include <vector>

#include "common/helper.hpp"
#include "support/input_json.hpp"

namespace xdna_gemm::cli {
namespace {

namespace fs = std::filesystem;

bool is_name_part(std::string_view part) {
  const auto is_allowed = [](unsigned char sign) {
    return std::isalnum(sign) != 0 || sign == '-' || sign == '_' || sign == '.';
  };
  return !part.empty() && part.front() != '.' && std::ranges::all_of(part, is_allowed);
}

// Never a pickle, nor code.
std::vector<const char*> patterns_for(ModelFiles files) {
  std::vector<const char*> patterns{"config.json"};
  if (files >= ModelFiles::tokenizer) {
    patterns.insert(patterns.end(), {"adapter_config.json", "generation_config.json", "tokenizer.json",
                                     "tokenizer_config.json", "vocab.json", "merges.txt", "added_tokens.json",
                                     "special_tokens_map.json", "chat_template.jinja"});
  }
  if (files >= ModelFiles::weights)
    patterns.insert(patterns.end(),
                    {"model*.safetensors", "model.safetensors.index.json", "adapter_model.safetensors"});
  return patterns;
}

}  // namespace

std::optional<HubModel> hub_model_named(const std::string& word) {
  const std::size_t at = std::min(word.find('@'), word.size());
  const std::string name = word.substr(0, at);
  const std::size_t slash = name.find('/');
  if (slash == name.npos || !is_name_part(name.substr(0, slash)) || !is_name_part(name.substr(slash + 1)) ||
      name.ends_with(".json") || fs::exists(word))
    return std::nullopt;
  return HubModel{name, word.substr(std::min(at + 1, word.size()))};
}

fs::path fetch_model(const HubModel& model, ModelFiles files) {
  const InputJson request{{"job", "fetch_model"},
                          {"name", model.name},
                          {"revision", model.revision},
                          {"patterns", patterns_for(files)}};
  fs::path folder;
  Helper().ask(request.dump(-1, ' ', false, InputJson::error_handler_t::replace),
               [&](std::string_view line) { folder = InputJson::parse(line).get<std::string>(); });
  return folder;
}

// The cache's documented layout is models--OWNER--NAME/snapshots/COMMIT.
std::optional<HubModel> hub_model_in(const fs::path& folder) {
  constexpr std::string_view prefix = "models--";
  std::string name = folder.parent_path().parent_path().filename();
  const std::size_t dashes = name.find("--", prefix.size());
  if (folder.parent_path().filename() != "snapshots" || !name.starts_with(prefix) || dashes == name.npos)
    return std::nullopt;
  return HubModel{name.replace(dashes, 2, "/").substr(prefix.size()), folder.filename()};
}

}  // namespace xdna_gemm::cli
