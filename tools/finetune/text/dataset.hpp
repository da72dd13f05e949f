// Training data as tokens: one run of documents, or examples that each stand alone.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common.hpp"
#include "text/chat_template.hpp"

namespace finetune {

enum class DataKind {
  by_extension,  // see docs/training-data.md
  text,          // UTF-8
  json_lines,    // objects, one a line or in one array
  table,         // CSV or TSV with a header
  tokens,        // llm.c's token file
};

struct DataOptions {
  // For text: a document ends after each "\n\n", as in llm.c. Otherwise the file is one document.
  bool split_blank_lines = false;
  DataKind kind = DataKind::by_extension;
  std::optional<std::string> text_column;  // a table's column or an object's field; by default "text"
  // Called about once a megabyte, and last with equal arguments. It may throw, to stop the reading.
  std::function<void(std::uint64_t done_bytes, std::uint64_t total_bytes)> progress = nullptr;
};

struct Dataset {
  std::vector<Token> tokens;

  // Both are empty for documents, of which every token is scored.
  std::vector<Stretch> examples;
  std::vector<bool> scored;

  bool has_examples() const { return !examples.empty(); }
};

Dataset read_dataset(const std::filesystem::path& file, const Tokenizer& tokenizer, const ChatTemplate& chat,
                     const DataOptions& options = {});

}  // namespace finetune
