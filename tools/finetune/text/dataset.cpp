#include "text/dataset.hpp"

#include <algorithm>
#include <cctype>
#include <string>

#include "text/json_lines.hpp"
#include "text/table.hpp"
#include "text/text_file.hpp"
#include "text/token_file.hpp"
#include "xdna_gemm/file.hpp"

namespace gpt2 {
namespace {

using xdna_gemm::InputFile;

class ProgressReporter {
 public:
  ProgressReporter(const DataOptions& options, std::uint64_t total_bytes)
      : options_(options), total_bytes_(total_bytes) {}

  void reach(std::uint64_t done_bytes) {
    if (done_bytes < next_bytes_ || done_bytes >= total_bytes_ || !options_.progress) return;
    next_bytes_ = done_bytes + interval_bytes;
    options_.progress(done_bytes, total_bytes_);
  }

 private:
  static constexpr std::uint64_t interval_bytes = 1 << 20;

  const DataOptions& options_;
  std::uint64_t total_bytes_;
  std::uint64_t next_bytes_ = interval_bytes;
};

DataKind kind_of(const InputFile& file) {
  std::string extension = file.path().extension().string();
  std::ranges::transform(extension, extension.begin(), [](unsigned char c) { return std::tolower(c); });
  if (extension == ".jsonl" || extension == ".ndjson" || extension == ".json") return DataKind::json_lines;
  if (extension == ".csv" || extension == ".tsv") return DataKind::table;
  if (std::filesystem::is_fifo(file.path()) && file.size_bytes() > 2 && file.read(0, 2) == "{\"") {
    fail(ErrorCode::invalid_argument,
         "{} looks like JSON Lines, but has no extension to say so: add --data-format jsonl, or text",
         file.path().string());
  }
  return extension == ".bin" ? DataKind::tokens : DataKind::text;
}

std::vector<Token> encode_file(const InputFile& file, DataKind kind, const Tokenizer& tokenizer,
                               const DataOptions& options, ProgressReporter& progress) {
  std::vector<Token> tokens;
  tokens.reserve(file.size_bytes() / 3);  // enough for English, and pages that stay unused cost no memory
  bool has_text = false;
  const auto add_text = [&](std::string_view text, const TextPiece& piece) {
    has_text |= !text.empty();
    if (!piece.continues) tokens.push_back(tokenizer.end_of_text());
    tokenizer.append_encoded(
        text, tokens, [&](std::size_t done_bytes) { progress.reach(piece.offset_bytes + done_bytes); });
  };

  const std::string column = options.text_column.value_or("text");
  if (kind == DataKind::table) {
    for_each_cell(file, column, add_text);
  } else if (kind == DataKind::json_lines) {
    for_each_piece(file, {"\n"}, [&](const TextPiece& line) {
      const bool blank = line.text.find_first_not_of(" \t\n") == std::string_view::npos;
      if (!blank) add_text(text_field(file.path(), line, column), line);
    });
  } else {
    for_each_piece(file, {options.split_blank_lines ? "\n\n" : "", tokenizer.may_cut_between_words()},
                   [&](const TextPiece& piece) { add_text(piece.text, piece); });
  }
  if (!has_text) fail(ErrorCode::bad_file, "{} holds no text", file.path().string());
  return tokens;
}

InputFile open_data(const std::filesystem::path& file) try {
  return InputFile::file_or_pipe(file, max_data_file_bytes);
} catch (const xdna_gemm::Error& error) {
  if (error.code() != ErrorCode::bad_file) throw;
  fail(ErrorCode::invalid_argument, "{} is too large: the limit for data is {} bytes. Train on a part of it",
       file.string(), max_data_file_bytes);
}

}  // namespace

std::vector<Token> read_tokens(const std::filesystem::path& file, const Tokenizer& tokenizer,
                               const DataOptions& options) {
  const InputFile input = open_data(file);
  const DataKind kind = options.kind == DataKind::by_extension ? kind_of(input) : options.kind;
  if (options.text_column && kind != DataKind::table && kind != DataKind::json_lines) {
    fail(ErrorCode::invalid_argument,
         "--text-column needs a table or JSON Lines: add --data-format csv or jsonl for {}", file.string());
  }
  ProgressReporter progress(options, input.size_bytes());
  const auto reach = [&](std::uint64_t done_bytes) { progress.reach(done_bytes); };
  std::vector<Token> tokens = kind == DataKind::tokens
                                  ? read_token_file(input, tokenizer.size(), reach)
                                  : encode_file(input, kind, tokenizer, options, progress);
  if (options.progress) options.progress(input.size_bytes(), input.size_bytes());
  return tokens;
}

}  // namespace gpt2
