// Which model a command works with, and where its products run.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "model/backends.hpp"
#include "model/parameters.hpp"
#include "text/chat_template.hpp"
#include "train/model_config.hpp"
#include "xdna_gemm/named_options.hpp"

namespace finetune {

// The adapter's own, if it has one that differs from the model's.
ChatTemplate chat_template_of(const std::filesystem::path& model,
                              const std::optional<std::filesystem::path>& adapter,
                              const Tokenizer& tokenizer);

// All of a model but its weights.
struct ModelText {
  // Those at which generation stops, beside a chat's own.
  std::vector<Token> end_tokens(const std::set<Token>& more = {}) const;

  std::filesystem::path folder;
  std::optional<std::filesystem::path> adapter = std::nullopt;
  Config config = checked_config();
  Tokenizer tokenizer{folder};
  ChatTemplate chat = chat_template_of(folder, adapter, tokenizer);

 private:
  Config checked_config() const;
};

struct BackendFlags {
  xdna_gemm::ContextFlags context;
  std::vector<std::string> layer_formats;  // such as lm_head=bf16
  bool spares_gpt2_head = true;            // from bfp16, in which it trains worse

  std::string backend_name() const {
    return context.backend.value_or(context.manifest.empty() ? "cpu" : "auto");
  }

  // A real NPU shares with the CPU, unless a share is named.
  BackendFlags with_default_share() const;

  // The model's own kernels then use the same instruction set.
  Backends open(const Config& config) const;
};

struct FrozenModel {
  FrozenModel(const ModelText& model, const std::optional<std::filesystem::path>& adapter_folder,
              const Backends& backends);

  const Parameters* adapter_or_null() const { return adapter ? &*adapter : nullptr; }

  std::optional<Parameters> adapter;
  Parameters weights;
};

}  // namespace finetune
