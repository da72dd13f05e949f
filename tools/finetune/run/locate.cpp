#include "run/locate.hpp"

#include "support/config_file.hpp"
#include "train/model_config.hpp"
#include "xdna_gemm/workload.hpp"

namespace finetune {
namespace {

namespace fs = std::filesystem;
using xdna_gemm::cli::HubModel;

// The names that xdna-gemm has built in mean the same models here.
std::optional<HubModel> on_hub(const std::string& word) {
  if (!fs::exists(word) &&
      std::ranges::count(xdna_gemm::gpt2_models(), word, &xdna_gemm::NamedGpt2::name) > 0)
    return HubModel{(word == "distilgpt2" ? "distilbert/" : "openai-community/") + word};
  return xdna_gemm::cli::hub_model_named(word);
}

// Its name may be a folder's.
HubModel base_of(const fs::path& adapter) {
  const xdna_gemm::ConfigFile file(adapter / adapter_config_name, max_config_bytes);
  return {file.text("base_model_name_or_path", ""), file.text("revision", "")};
}

}  // namespace

void locate(fs::path& model, std::optional<fs::path>& adapter, ModelFiles files) {
  if (model.empty() && !adapter)
    fail(ErrorCode::invalid_argument,
         "--model is required: give a folder, or a name on the Hugging Face hub");
  if (const auto named = adapter ? xdna_gemm::cli::hub_model_named(*adapter) : std::nullopt)
    adapter = fetch_model(*named, files);
  if (model.empty()) {
    model = fs::exists(*adapter / config_name) ? adapter->string() : base_of(*adapter).name;
    if (!fs::is_directory(model) && !on_hub(model)) {
      fail(ErrorCode::invalid_argument,
           "the adapter in {} was trained on '{:.200}', which is neither a folder here nor a hub name: give "
           "--model",
           adapter->string(), model.string());
    }
  }
  std::optional<HubModel> hub = on_hub(model);
  if (!hub) return;
  // The hub's model may have changed since the adapter was trained.
  if (adapter && hub->revision.empty() && fs::exists(*adapter / adapter_config_name)) {
    if (const HubModel base = base_of(*adapter); base.name == hub->name) hub = base;
  }
  model = fetch_model(*hub, files);
}

fs::path default_out(bool takes_latest) {
  fs::path latest = "finetuned";
  fs::path next = latest;
  for (int number = 2; fs::exists(next) && !fs::is_empty(next); ++number)
    latest = std::exchange(next, fmt::format("finetuned-{}", number));
  return takes_latest ? latest : next;
}

}  // namespace finetune
