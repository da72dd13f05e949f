#include "train/adapter_targets.hpp"

#include <fmt/ranges.h>

#include "model/lora.hpp"
#include "text/unicode.hpp"
#include "train/adapter.hpp"

namespace finetune {
namespace {

using xdna_gemm::ConfigFile;

bool matches(const ConfigFile& file, const char* key, std::string_view expression, std::string_view layer) {
  const std::optional<bool> result = matches_whole(expression, layer);
  if (!result) file.refuse(key, "a list of names, or a regular expression that is quick to match");
  return *result;
}

// A lone value counts as a list of one.
std::vector<std::string> listed_texts(const ConfigFile& file, const char* key) {
  std::vector<std::string> texts;
  for (const xdna_gemm::InputJson& entry : file.fields().value(key, xdna_gemm::InputJson()))
    texts.push_back(entry.is_string() ? entry.get<std::string>() : entry.dump());
  std::erase(texts, "");
  return texts;
}

// The field is one expression, or a list of names.
bool chooses(const ConfigFile& file, const char* key, const std::string& layer) {
  const std::vector<std::string> texts = listed_texts(file, key);
  if (!texts.empty() && file.fields()[key].is_string())
    return lower_case(texts.front()) == all_linear_layers || matches(file, key, texts.front(), layer);
  return std::ranges::any_of(texts, [&](const std::string& name) { return names_layer(name, layer); });
}

}  // namespace

const char* field_that_omits(const ConfigFile& file, const std::string& layer) {
  constexpr const char* targets = "target_modules";
  constexpr const char* exclusions = "exclude_modules";
  constexpr const char* blocks = "layers_to_transform";
  constexpr const char* container = "layers_pattern";
  if (chooses(file, exclusions, layer)) return exclusions;
  if (!file.has(targets) || !chooses(file, targets, layer)) return targets;
  const std::vector<std::string> numbers = listed_texts(file, blocks);
  if (numbers.empty() || std::ranges::count(listed_texts(file, targets), layer) > 0) return nullptr;
  std::vector<std::string> containers = listed_texts(file, container);
  if (containers.empty()) containers = {"[^.]*"};
  const std::string expression =
      fmt::format(R"(.*\.({})\.({})\..*)", fmt::join(containers, "|"), fmt::join(numbers, "|"));
  return matches(file, container, expression, layer) ? nullptr : blocks;
}

}  // namespace finetune
