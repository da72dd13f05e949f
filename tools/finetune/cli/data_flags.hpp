// --data and its options, for every command that reads training data.
#pragma once

#include <filesystem>
#include <vector>

#include "model/parameters.hpp"
#include "text/dataset.hpp"

namespace gpt2::cli {

struct DataFlags {
  std::filesystem::path path;
  DataOptions options;

  // Shows its progress.
  std::vector<Token> read(const Tokenizer& tokenizer) const;
  // Also throws if the model has no embedding for one of the tokens.
  std::vector<Token> read_for(const Config& config, const Tokenizer& tokenizer) const;
};

}  // namespace gpt2::cli
