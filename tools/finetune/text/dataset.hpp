// Training data as tokens: one run of documents, or examples that each stand alone.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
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
  parquet,
  tokens,  // llm.c's token file
};

struct DataOptions {
  // For text: a document ends after each "\n\n", as in llm.c. Otherwise the file is one document.
  bool split_blank_lines = false;
  DataKind kind = DataKind::by_extension;
  std::optional<std::string> text_column;    // a table's column or an object's field; by default "text"
  std::optional<std::string> prompt_column;  // with the next: those of a question and its answer
  std::optional<std::string> answer_column;
  // Called about once a megabyte, and last with equal arguments. It may throw, to stop the reading.
  std::function<void(std::uint64_t done_bytes, std::uint64_t total_bytes)> progress = nullptr;
};

// What was left out or changed: a count for each kind.
using DataNotes = std::map<std::string, Index>;

struct Dataset {
  std::vector<Token> tokens;

  // Both are empty for documents, of which every token is scored.
  std::vector<Stretch> examples;
  std::vector<bool> scored;

  std::set<Token> end_tokens;  // the special tokens at which the examples' last answers stop
  DataNotes notes;

  bool has_examples() const { return !examples.empty(); }
};

Dataset read_dataset(const std::filesystem::path& file, const Tokenizer& tokenizer, const ChatTemplate& chat,
                     const DataOptions& options = {});

}  // namespace finetune
