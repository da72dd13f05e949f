// Training data as one run of tokens, in which the end-of-text token precedes each document.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common.hpp"
#include "text/tokenizer.hpp"

namespace gpt2 {

enum class DataKind {
  by_extension,  // see docs/training-data.md
  text,          // UTF-8
  json_lines,    // one object a line, one of whose fields is a document
  table,         // CSV or TSV with a header, one of whose columns holds the documents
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

std::vector<Token> read_tokens(const std::filesystem::path& file, const Tokenizer& tokenizer,
                               const DataOptions& options = {});

}  // namespace gpt2
