#include "text/dataset.hpp"

#include <algorithm>
#include <cctype>
#include <string>

#include "text/examples.hpp"
#include "text/table.hpp"
#include "text/text_file.hpp"
#include "text/token_file.hpp"
#include "xdna_gemm/file.hpp"

namespace finetune {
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

// The first record decides whether the file holds documents or examples.
class DataEncoder {
 public:
  DataEncoder(const InputFile& file, const Tokenizer& tokenizer, const ChatTemplate& chat,
              const DataOptions& options, ProgressReporter& progress)
      : file_(file), tokenizer_(tokenizer), chat_(chat), options_(options), progress_(progress) {}

  Dataset encode(DataKind kind) && {
    data_.tokens.reserve(file_.size_bytes() /
                         3);  // enough for English, and pages that stay unused cost no memory
    if (kind == DataKind::table) {
      encode_table();
    } else if (kind == DataKind::json_lines) {
      encode_json();
    } else {
      for_each_piece(
          file_, {options_.split_blank_lines ? "\n\n" : "", tokenizer_.may_cut_between_words()},
          [&](const TextPiece& piece) { add_text(piece.text, piece.offset_bytes, piece.continues); });
    }
    if (!has_text_) fail(ErrorCode::bad_file, "{} holds no text", file_.path().string());
    return std::move(data_);
  }

 private:
  enum class Holds { unknown, documents, examples };

  // Some sets have the examples and also a `text` that is made of them in another model's form.
  void decide(const xdna_gemm::InputJson& fields, bool has_text_field) {
    const bool examples =
        !options_.text_column && is_example(fields) && (!has_text_field || chat_.is_known());
    holds_ = examples ? Holds::examples : Holds::documents;
  }

  void encode_json() {
    const auto wanted = [&](const std::string& name) {
      return name == column_ || (holds_ != Holds::documents && std::ranges::count(example_fields, name) > 0);
    };
    for_each_json_record(file_, wanted, [&](const Record& record) {
      if (holds_ == Holds::unknown) decide(record.fields, record.fields.contains(column_));
      if (holds_ == Holds::examples) return add_example(record);
      if (!record.fields.contains(column_)) {
        record.refuse(
            fmt::format(R"(no "{}" field (--text-column names another{}))", column_,
                        has_text_ ? "" : R"(; chat data needs "messages", or "prompt" and "completion")"));
      }
      const xdna_gemm::InputJson& text = record.fields[column_];
      if (!text.is_string()) record.refuse(fmt::format(R"(a "{}" of type {})", column_, text.type_name()));
      add_text(text.get_ref<const std::string&>(), record.offset_bytes);
    });
  }

  void encode_table() {
    xdna_gemm::InputJson columns = xdna_gemm::InputJson::object();  // of the examples' fields
    std::size_t text_column = 0;
    const auto read_header = [&](const TableHeader& header) {
      const bool has_text_column = header.find(column_).has_value();
      for (const std::string_view name : example_fields) {
        if (has_text_column && !chat_.is_known()) break;
        if (const auto found = header.find(name)) columns[name] = *found;
      }
      decide(columns, has_text_column);
      if (holds_ == Holds::documents) text_column = header.require(column_);
    };
    for_each_row(file_, read_header, [&](const std::vector<std::string>& cells, const TextPiece& line) {
      if (holds_ == Holds::documents) {
        if (!cells[text_column].empty()) add_text(cells[text_column], line.offset_bytes);
        return;
      }
      if (std::ranges::all_of(cells, &std::string::empty)) return;
      Record record{.place = fmt::format("{}, line {}", file_.path().string(), line.first_line),
                    .offset_bytes = line.offset_bytes};
      for (const auto& [name, column] : columns.items())
        record.fields[name] = cells[column.get<std::size_t>()];
      add_example(record);
    });
  }

  // The end-of-text token parts the documents. It also starts the first, unless there is a token for that.
  void add_text(std::string_view text, std::uint64_t offset_bytes, bool continues = false) {
    has_text_ |= !text.empty();
    const std::optional<Token> begin = tokenizer_.begin_of_text();
    if (!continues && !(begin && data_.tokens.empty())) data_.tokens.push_back(tokenizer_.end_of_text());
    if (!continues && begin) data_.tokens.push_back(*begin);
    tokenizer_.append_encoded(text, data_.tokens,
                              [&](std::size_t done_bytes) { progress_.reach(offset_bytes + done_bytes); });
  }

  void add_example(const Record& record) {
    has_text_ = true;
    Example example = encode_example(record, tokenizer_, chat_);
    data_.examples.push_back(
        {std::ssize(data_.tokens), std::ssize(data_.tokens) + std::ssize(example.tokens)});
    data_.tokens.insert(data_.tokens.end(), example.tokens.begin(), example.tokens.end());
    data_.scored.insert(data_.scored.end(), example.scored.begin(), example.scored.end());
    progress_.reach(record.offset_bytes);
  }

  const InputFile& file_;
  const Tokenizer& tokenizer_;
  const ChatTemplate& chat_;
  const DataOptions& options_;
  ProgressReporter& progress_;
  const std::string column_ = options_.text_column.value_or("text");
  Holds holds_ = Holds::unknown;
  bool has_text_ = false;
  Dataset data_;
};

InputFile open_data(const std::filesystem::path& file) try {
  return InputFile::file_or_pipe(file, max_data_file_bytes);
} catch (const xdna_gemm::Error& error) {
  if (error.code() != ErrorCode::bad_file) throw;
  fail(ErrorCode::invalid_argument, "{} is too large: the limit for data is {} bytes. Train on a part of it",
       file.string(), max_data_file_bytes);
}

}  // namespace

Dataset read_dataset(const std::filesystem::path& file, const Tokenizer& tokenizer, const ChatTemplate& chat,
                     const DataOptions& options) {
  const InputFile input = open_data(file);
  const DataKind kind = options.kind == DataKind::by_extension ? kind_of(input) : options.kind;
  if (options.text_column && kind != DataKind::table && kind != DataKind::json_lines) {
    fail(ErrorCode::invalid_argument,
         "--text-column needs a table or JSON Lines: add --data-format csv or jsonl for {}", file.string());
  }
  ProgressReporter progress(options, input.size_bytes());
  const auto reach = [&](std::uint64_t done_bytes) { progress.reach(done_bytes); };
  Dataset data = kind == DataKind::tokens
                     ? Dataset{read_token_file(input, tokenizer.size(), reach)}
                     : DataEncoder(input, tokenizer, chat, options, progress).encode(kind);
  if (options.progress) options.progress(input.size_bytes(), input.size_bytes());
  return data;
}

}  // namespace finetune
