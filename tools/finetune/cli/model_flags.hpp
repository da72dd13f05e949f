// Which model a command works with, and where its products run.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "model/backends.hpp"
#include "model/parameters.hpp"
#include "text/chat_template.hpp"
#include "train/model_config.hpp"
#include "xdna_gemm/named_options.hpp"

namespace finetune::cli {

// All of a model but its weights.
struct ModelText {
  // Those at which generation stops.
  std::vector<Token> end_tokens() const;

  std::filesystem::path folder;
  Config config = read_config(folder);
  Tokenizer tokenizer{folder};
  ChatTemplate chat{folder, tokenizer};
};

struct BackendFlags {
  xdna_gemm::ContextFlags context;
  std::vector<std::string> layer_formats;  // such as lm_head=bf16

  // The model's own kernels then use the same instruction set.
  Backends open(const Config& config) const;
};

// Weights that are not trained, with as much in bf16 as changes no result.
Layout frozen_layout(const ModelText& model, const Backends& backends);

struct FrozenModel {
  FrozenModel(const ModelText& model, const std::optional<std::filesystem::path>& adapter_folder,
              const Backends& backends);

  const Parameters* adapter_or_null() const { return adapter ? &*adapter : nullptr; }

  std::optional<Parameters> adapter;
  Parameters weights;
};

}  // namespace finetune::cli
