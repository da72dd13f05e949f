// Models by their names on the Hugging Face hub. The Python helper fetches them into the hub's own cache.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace xdna_gemm::cli {

struct HubModel {
  std::string name;           // such as HuggingFaceTB/SmolLM2-135M
  std::string revision = {};  // a commit, a branch or a tag; by default main
};

// Each includes those before it.
enum class ModelFiles { config, tokenizer, weights };

// For OWNER/NAME or OWNER/NAME@REVISION, unless a file or a folder is so named.
std::optional<HubModel> hub_model_named(const std::string& word);

// Returns its folder in the cache, which may hold other files too.
std::filesystem::path fetch_model(const HubModel& model, ModelFiles files);

// The model and the commit of a folder in the cache.
std::optional<HubModel> hub_model_in(const std::filesystem::path& folder);

}  // namespace xdna_gemm::cli
