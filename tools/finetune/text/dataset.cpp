#include "text/dataset.hpp"

#include <algorithm>
#include <string>

#include "text/examples.hpp"
#include "text/table.hpp"
#include "text/text_file.hpp"
#include "text/token_file.hpp"
#include "text/unicode.hpp"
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

// The --data-format that a file which starts so would need, if it is not prose.
const char* structured_format(std::string start, const std::vector<std::string>& fields) {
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
              const DataOptions& options, ProgressReporter& progress)
      : file_(file), tokenizer_(tokenizer), chat_(chat), options_(options), progress_(progress) {}

  Dataset encode(DataKind kind) && {
    data_.tokens.reserve(file_.size_bytes() /
                         3);  // enough for English, and pages that stay unused cost no memory
    const auto wanted = [&](const std::string& name) {
      return name == column_ || (holds_ != Holds::documents && std::ranges::count(fields_, name) > 0);
    };
    const auto add = [&](const Record& record) { add_record(record); };
    if (kind == DataKind::table) {
      encode_table();
    } else if (kind == DataKind::json_lines) {
      for_each_json_record(file_, wanted, add);
    } else if (kind == DataKind::parquet) {
      std::vector<std::string> columns = holds_ == Holds::documents ? std::vector<std::string>() : fields_;
      columns.push_back(column_);
      for_each_parquet_record(file_, columns, wanted, add);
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

  // Some sets have the examples and also a `text` that is made of them in another model's form.
  void decide(const RecordJson& fields) {
    if (holds_ != Holds::unknown) return;
    const bool examples =
        has(fields, column_) ? chat_.exists() && is_plainly_example(fields) : may_be_example(fields);
    holds_ = examples ? Holds::examples : Holds::documents;
  }

  void add_record(const Record& record) {
    decide(record.fields);
    if (holds_ == Holds::examples) return add_example(record);
    if (!record.fields.contains(column_)) {
      record.refuse(fmt::format(
          R"(no "{}" field (--text-column names another{}))", column_,
          has_text_ ? "" : R"(; chat data needs "messages", or --prompt-column and --answer-column)"));
    }
    const RecordJson& text = record.fields[column_];
    if (!text.is_string()) record.refuse(fmt::format(R"(a "{}" of type {})", column_, text.type_name()));
    add_text(text.get_ref<const std::string&>(), record.offset_bytes);
  }

  void encode_table() {
    RecordJson columns = RecordJson::object();  // each one's number, by its name
    const auto read_header = [&](const TableHeader& header) {
      for (const auto& named : {options_.text_column, options_.prompt_column, options_.answer_column}) {
        if (named) header.require(*named);
      }
      for (const std::string& name : fields_) {
        if (const auto found = options_.text_column ? std::nullopt : header.find(name))
          columns[name] = *found;
      }
      if (!header.find(column_) && (holds_ == Holds::examples || may_be_example(columns))) {
        holds_ = Holds::examples;
        return;
      }
      columns[column_] = header.require(column_);
      if (holds_ == Holds::unknown && !is_plainly_example(columns)) holds_ = Holds::documents;
    };
    for_each_row(file_, read_header, [&](const std::vector<std::string>& cells, const TextPiece& line) {
      if (std::ranges::all_of(cells, &std::string::empty)) return;
      Record record{.place = fmt::format("{}, line {}", file_.path().string(), line.first_line),
                    .offset_bytes = line.offset_bytes};
      for (const auto& [name, column] : columns.items()) {
        if (const std::string& cell = cells[column.get<std::size_t>()]; !cell.empty())
          record.fields[name] = cell;
      }
      if (holds_ == Holds::examples || has(record.fields, column_) || is_plainly_example(record.fields))
        add_record(record);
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
    const Reading reading = read_example(record, options_, tokenizer_, chat_.exists());
    for (const std::string& note : reading.notes) ++data_.notes[note];
    if (reading.chat) {
      waiting_bytes_ += waiting_.emplace_back(reading.chat->request(record.place)).json.size();
      if (waiting_bytes_ >= batch_bytes) render_waiting_chats();
    } else if (reading.example) {
      render_waiting_chats();
      append(*reading.example);
    }
    progress_.reach(record.offset_bytes);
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
    const Token last =
        example.tokens.rbegin()[std::find(example.scored.rbegin(), example.scored.rend(), true) -
                                example.scored.rbegin()];
    if (!data_.end_tokens.contains(last) && tokenizer_.is_special(last)) data_.end_tokens.insert(last);
  }

  const InputFile& file_;
  const Tokenizer& tokenizer_;
  const ChatTemplate& chat_;
  const DataOptions& options_;
  ProgressReporter& progress_;
  const std::string column_ = options_.text_column.value_or("text");
  const std::vector<std::string> fields_ = example_fields(options_);
  Holds holds_ = options_.text_column     ? Holds::documents
                 : options_.prompt_column ? Holds::examples
                                          : Holds::unknown;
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
  ProgressReporter progress(options, input.size_bytes());
  const auto reach = [&](std::uint64_t done_bytes) { progress.reach(done_bytes); };
  Dataset data = kind == DataKind::tokens
                     ? Dataset{read_token_file(input, tokenizer.size(), reach)}
                     : DataEncoder(input, tokenizer, chat, options, progress).encode(kind);
  if (options.progress) options.progress(input.size_bytes(), input.size_bytes());
  return data;
}

}  // namespace finetune
