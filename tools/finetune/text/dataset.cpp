#include "text/dataset.hpp"

#include <algorithm>

#include "text/examples.hpp"
#include "text/json_records.hpp"
#include "text/table.hpp"
#include "text/text_file.hpp"
#include "text/token_file.hpp"
#include "text/unicode.hpp"
#include "xdna_gemm/file.hpp"

namespace finetune {
namespace {

using xdna_gemm::InputFile;
using Progress = std::function<void(std::uint64_t done_bytes)>;

// The --data-format that a file which starts so would need, if it is not prose.
const char* structured_format(std::string start, const Names& fields) {
  if (start.starts_with("\xef\xbb\xbf")) start.erase(0, 3);
  std::erase_if(start, [](char letter) { return letter == ' ' || letter == '\r'; });
  start = lower_case(start.erase(0, start.find_first_not_of("\n\t")));
  const std::string tight = replace_all(replace_all(start, "\n", ""), "\t", "");
  if (tight.starts_with("{\"") || tight.starts_with("[{")) return "jsonl";
  std::string header = start.substr(0, start.find('\n'));
  std::ranges::replace_if(
      header, [](char letter) { return letter == ';' || letter == '\t' || letter == '"'; }, ',');
  const auto named = std::ranges::count_if(fields, [&](const std::string& field) {
    return fmt::format(",{},", header).find(fmt::format(",{},", lower_case(field))) != std::string::npos;
  });
  const bool has_lists = named > 0 && start.find("\"[{") != std::string::npos;
  return named > 1 || has_lists || header.starts_with("sep=") ? "csv" : nullptr;
}

DataKind kind_of(const InputFile& file, const DataOptions& options) {
  const std::string extension = lower_case(file.path().extension().string());
  if (extension == ".jsonl" || extension == ".ndjson" || extension == ".json") return DataKind::json_lines;
  if (extension == ".csv" || extension == ".tsv") return DataKind::table;
  if (extension == ".bin") return DataKind::tokens;
  const std::string start = file.read(0, std::min<std::uint64_t>(file.size_bytes(), 1 << 12));
  if (extension == ".parquet" || start.starts_with("PAR1\x15")) return DataKind::parquet;
  if (const char* const format = structured_format(start, example_fields(options))) {
    fail(ErrorCode::invalid_argument,
         "{} looks like {}, but has no extension to say so: add --data-format {}, or text",
         file.path().string(), format[0] == 'j' ? "JSON Lines" : "a table", format);
  }
  return DataKind::text;
}

// The first record decides whether the file holds documents or examples.
class DataEncoder {
 public:
  DataEncoder(const InputFile& file, const Tokenizer& tokenizer, const ChatTemplate& chat,
              const DataOptions& options, const Progress& progress)
      : file_(file), tokenizer_(tokenizer), chat_(chat), options_(options), progress_(progress) {
    if (options.prompt_column) holds_ = Holds::examples;
    if (options.text_column) hold_documents();
    if (std::ranges::count(wanted_, column_) == 0) wanted_.push_back(column_);
  }

  Dataset encode(DataKind kind) && {
    data_.tokens.reserve(file_.size_bytes() / 3);  // enough for English; unused pages cost no memory
    const auto add = [&](const Record& record) { add_record(record); };
    if (kind == DataKind::table) {
      for_each_table_record(
          file_, std::bind_front(&DataEncoder::choose_columns, this), [&](const Record& row) {
            if (holds_ == Holds::examples || has(row.fields, column_) || is_plainly_example(row.fields))
              add(row);
          });
    } else if (kind == DataKind::json_lines) {
      for_each_json_record(file_, wanted_, add);
    } else if (kind == DataKind::parquet) {
      for_each_parquet_record(file_, wanted_, add);
    } else {
      for_each_piece(
          file_, {options_.split_blank_lines ? "\n\n" : "", tokenizer_.may_cut_between_words()},
          [&](const TextPiece& piece) { add_text(piece.text, piece.offset_bytes, piece.continues); });
    }
    render_waiting_chats();
    if (has_text_ || data_.has_examples()) return std::move(data_);
    std::string causes;
    for (const auto& [what, count] : data_.notes) causes += fmt::format("; {}: {}", what, count);
    fail(ErrorCode::bad_file, "{} holds no text{}{}", file_.path().string(),
         causes.empty() ? "" : " to train on", causes);
  }

 private:
  enum class Holds { unknown, documents, examples };

  // Enough that waiting for the helper costs little.
  static constexpr std::size_t batch_bytes = 1 << 18;

  void hold_documents() {
    holds_ = Holds::documents;
    wanted_ = {column_};
  }

  // Some sets have the examples and also a `text` that is made of them in another model's form.
  bool is_example(const RecordJson& fields) const {
    return has(fields, column_) ? chat_.exists() && is_plainly_example(fields) : may_be_example(fields);
  }

  void add_record(const Record& record) {
    const RecordJson& fields = record.fields;
    if (holds_ == Holds::unknown && !is_example(fields)) hold_documents();
    if (holds_ != Holds::documents) return add_example(record);
    if (!fields.contains(column_)) {
      record.refuse(
          R"(no "{}" field (--text-column names another{}))", column_,
          has_text_ ? "" : R"(; chat data needs "messages", or --prompt-column and --answer-column)");
    }
    const RecordJson& text = fields[column_];
    if (!text.is_string()) record.refuse(R"(a "{}" of type {})", column_, text.type_name());
    add_text(text.get_ref<const std::string&>(), record.offset_bytes);
  }

  // A table's header may decide it sooner.
  RecordJson choose_columns(const TableHeader& header) {
    for (const auto& named : {options_.text_column, options_.prompt_column, options_.answer_column}) {
      if (named) header.require(*named);
    }
    RecordJson columns = RecordJson::object();
    for (const std::string& name : wanted_) {
      if (const auto found = header.find(name)) columns[name] = *found;
    }
    if (!columns.contains(column_) && may_be_example(columns)) holds_ = Holds::examples;
    if (holds_ != Holds::examples) header.require(column_);
    if (holds_ == Holds::unknown && !is_plainly_example(columns)) hold_documents();
    return columns;
  }

  // The end-of-text token parts the documents. It also starts the first, unless there is a token for that.
  void add_text(std::string_view text, std::uint64_t offset_bytes, bool continues = false) {
    has_text_ |= !text.empty();
    const std::optional<Token> begin = tokenizer_.begin_of_text();
    if (!continues && !(begin && data_.tokens.empty())) data_.tokens.push_back(tokenizer_.end_of_text());
    if (!continues && begin) data_.tokens.push_back(*begin);
    tokenizer_.append_encoded(text, data_.tokens,
                              [&](std::size_t done_bytes) { progress_(offset_bytes + done_bytes); });
  }

  void add_example(const Record& record) {
    holds_ = Holds::examples;
    Reading reading = read_example(record, options_, tokenizer_, chat_.exists());
    for (const std::string& note : reading.notes) ++data_.notes[note];
    if (reading.chat) {
      waiting_bytes_ += waiting_.emplace_back(std::move(*reading.chat)).json.size();
      if (waiting_bytes_ >= batch_bytes) render_waiting_chats();
    } else if (reading.example) {
      render_waiting_chats();
      append(*reading.example);
    }
    progress_(record.offset_bytes);
  }

  void render_waiting_chats() {
    if (waiting_.empty()) return;
    chat_.encode(waiting_, [&](const Example& example, std::span<const std::string> notes) {
      for (const std::string& note : notes) ++data_.notes[note];
      append(example);
    });
    waiting_.clear();
    waiting_bytes_ = 0;
  }

  void append(const Example& example) {
    data_.examples.push_back(
        {std::ssize(data_.tokens), std::ssize(data_.tokens) + std::ssize(example.tokens)});
    data_.tokens.insert(data_.tokens.end(), example.tokens.begin(), example.tokens.end());
    data_.scored.insert(data_.scored.end(), example.scored.begin(), example.scored.end());
    const auto last_scored = std::find(example.scored.rbegin(), example.scored.rend(), true);
    const Token last = example.tokens.rbegin()[last_scored - example.scored.rbegin()];
    if (!data_.end_tokens.contains(last) && tokenizer_.is_special(last)) data_.end_tokens.insert(last);
  }

  const InputFile& file_;
  const Tokenizer& tokenizer_;
  const ChatTemplate& chat_;
  const DataOptions& options_;
  const Progress& progress_;
  const std::string column_ = options_.text_column.value_or("text");
  Names wanted_ = example_fields(options_);
  Holds holds_ = Holds::unknown;
  std::vector<ChatRequest> waiting_;
  std::size_t waiting_bytes_ = 0;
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
  const DataKind kind = options.kind == DataKind::by_extension ? kind_of(input, options) : options.kind;
  if ((options.text_column || options.prompt_column) &&
      (kind == DataKind::text || kind == DataKind::tokens)) {
    fail(ErrorCode::invalid_argument,
         "--{}-column needs a table or JSON Lines: add --data-format csv or jsonl for {}",
         options.text_column ? "text" : "prompt", file.string());
  }
  constexpr std::uint64_t interval_bytes = 1 << 20;
  std::uint64_t next_bytes = interval_bytes;
  const Progress progress = [&](std::uint64_t done_bytes) {
    if (done_bytes < next_bytes || done_bytes >= input.size_bytes() || !options.progress) return;
    next_bytes = done_bytes + interval_bytes;
    options.progress(done_bytes, input.size_bytes());
  };
  Dataset data = kind == DataKind::tokens
                     ? Dataset{read_token_file(input, tokenizer.size(), progress)}
                     : DataEncoder(input, tokenizer, chat, options, progress).encode(kind);
  if (options.progress) options.progress(input.size_bytes(), input.size_bytes());
  return data;
}

}  // namespace finetune
