#include "run/model_flags.hpp"

#include <algorithm>

#include "model/rows.hpp"
#include "run/console.hpp"
#include "train/adapter.hpp"
#include "train/model_folder.hpp"
#include "train/npu_copies.hpp"
#include "xdna_gemm/manifest.hpp"

namespace finetune {

ChatTemplate chat_template_of(const std::filesystem::path& model,
                              const std::optional<std::filesystem::path>& adapter,
                              const Tokenizer& tokenizer) {
  ChatTemplate models(model, tokenizer);
  if (!adapter) return models;
  const ChatTemplate own(*adapter, tokenizer);
  return own.exists() && own != models ? own : models;
}

Config ModelText::checked_config() const {
  Config read = read_config(folder);
  check_no_other_adapter(folder, adapter);
  return read;
}

std::vector<Token> ModelText::end_tokens(const std::set<Token>& more) const {
  std::vector<Token> tokens = read_end_tokens(folder);
  if (adapter) std::ranges::copy(read_end_tokens(*adapter), std::back_inserter(tokens));
  tokens.push_back(tokenizer.end_of_text());
  tokens.insert(tokens.end(), more.begin(), more.end());
  return tokens;
}

BackendFlags BackendFlags::with_default_share() const {
  BackendFlags flags = *this;
  if (!context.npu_share && (backend_name() == "xrt" || backend_name() == "auto"))
    flags.context.npu_share = "auto";
  return flags;
}

Backends BackendFlags::open(const Config& config) const {
  xdna_gemm::ContextFlags flags = context;
  if (backend_name() != "cpu") {
    flags.cache_bytes = cache_bytes_for(
        config, context.manifest.empty() ? context.design.design()
                                         : xdna_gemm::read_manifest(context.manifest).families.at(0).design);
  }
  Backends backends(xdna_gemm::cli::make_context(flags));
  rows::use_target(backends.main.cpu_target());
  const std::vector<std::string> layers = Parameters::linear_names(config);
  for (const std::string& choice : layer_formats) {
    const std::size_t equals = choice.find('=');
    const std::string pattern = choice.substr(0, equals);
    if (equals == std::string::npos ||
        std::ranges::none_of(layers, [&](const std::string& layer) { return names_layer(pattern, layer); })) {
      fail(ErrorCode::invalid_argument,
           "--layer-format is '{:.80}', but needs one of the model's layers and a format, such as {}=bf16 or "
           "{}=f32",
           choice, layers.back(), layers.front());
    }
    const xdna_gemm::Format format = xdna_gemm::parse_format(choice.substr(equals + 1));
    backends.exceptions.emplace_back(pattern, cpu_context(backends.main, format, backends.main.threads()));
  }
  if (spares_gpt2_head && config.head_needs_bf16 &&
      backends.main.design().format == xdna_gemm::Format::bfp16 &&
      &backends.of(head_name) == &backends.main) {
    backends.exceptions.emplace_back(
        head_name, cpu_context(backends.main, xdna_gemm::Format::bf16, backends.main.threads()));
  }
  return backends;
}

FrozenModel::FrozenModel(const ModelText& model, const std::optional<std::filesystem::path>& adapter_folder,
                         const Backends& backends)
    : adapter(adapter_folder ? std::optional(load_adapter(*adapter_folder, model.config, model.folder))
                             : std::nullopt),
      weights(load_frozen_weights(model.folder, backends)) {}

}  // namespace finetune
