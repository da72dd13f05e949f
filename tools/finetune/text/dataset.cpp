#include "text/dataset.hpp"

#include <algorithm>
#include <cctype>
#include <string>

#include "text/json_lines.hpp"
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

DataKind kind_of(const std::filesystem::path& file) {
  std::string extension = file.extension().string();
  std::ranges::transform(extension, extension.begin(), [](unsigned char c) { return std::tolower(c); });
  if (extension == ".jsonl" || extension == ".ndjson" || extension == ".json") return DataKind::json_lines;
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

  if (kind == DataKind::json_lines) {
    for_each_piece(file, {"\n"}, [&](const TextPiece& line) {
      const bool blank = line.text.find_first_not_of(" \t\n") == std::string_view::npos;
      if (!blank) add_text(text_field(file.path(), line), line);
    });
  } else {
    for_each_piece(file, {options.split_blank_lines ? "\n\n" : "", tokenizer.may_cut_between_words()},
                   [&](const TextPiece& piece) { add_text(piece.text, piece); });
  }
  if (!has_text) fail(ErrorCode::bad_file, "{} holds no text", file.path().string());
  return tokens;
}

}  // namespace

std::vector<Token> read_tokens(const std::filesystem::path& file, const Tokenizer& tokenizer,
                               const DataOptions& options) {
  const InputFile input(file);
  if (input.size_bytes() > max_data_file_bytes) {
    fail(ErrorCode::invalid_argument, "{} has {} bytes, and the limit for data is {}. Train on a part of it",
         file.string(), input.size_bytes(), max_data_file_bytes);
  }
  const DataKind kind = options.kind == DataKind::by_extension ? kind_of(file) : options.kind;
  ProgressReporter progress(options, input.size_bytes());
  const auto reach = [&](std::uint64_t done_bytes) { progress.reach(done_bytes); };
  std::vector<Token> tokens = kind == DataKind::tokens
                                  ? read_token_file(input, tokenizer.size(), reach)
                                  : encode_file(input, kind, tokenizer, options, progress);
  if (options.progress) options.progress(input.size_bytes(), input.size_bytes());
  return tokens;
}

}  // namespace gpt2
