// --data and its options, for every command that reads training data.
#pragma once

#include <filesystem>
#include <optional>

#include "run/model_flags.hpp"
#include "text/dataset.hpp"

namespace finetune {

enum class LongExamples { refuse, drop, cut };

struct DataFlags {
  std::filesystem::path path;
  DataOptions options;
  std::optional<Index> context;
  LongExamples long_examples = LongExamples::refuse;

  // Shows its progress.
  Dataset read(const Tokenizer& tokenizer, const ChatTemplate& chat) const;

  // `file` with these options, fit for the model. Throws if it has no embedding for one of the tokens.
  Dataset read_for(const ModelText& model, const std::filesystem::path& file) const;

  // The tokens in a sequence of `data`; for examples, in the longest.
  Index context_of(const Dataset& data) const;
};

}  // namespace finetune
