#include "text/json_records.hpp"

#include <algorithm>

#include "common.hpp"
#include "support/parse_json.hpp"
#include "text/helper.hpp"
#include "text/token_file.hpp"

namespace finetune {
namespace {

constexpr std::string_view json_spaces = " \t\r\n";

bool starts_with_array(const xdna_gemm::InputFile& file) {
  const std::string start = file.read(0, std::min<std::uint64_t>(file.size_bytes(), 1 << 12));
  const std::size_t first = start.find_first_not_of(json_spaces, start.starts_with("\xef\xbb\xbf") ? 3 : 0);
  return first != std::string::npos && start[first] == '[';
}

// Counts what a parser is about to hold.
class RecordSize {
 public:
  void add(const Record& record, RecordJson::parse_event_t event) {
    using enum RecordJson::parse_event_t;
    containers_ += event == object_start || event == array_start ? 1 : 0;
    keys_ += event == key ? 1 : 0;
    if (containers_ > max_record_lists_and_objects || keys_ > max_record_keys ||
        ++values_ > max_record_values) {
      record.refuse(fmt::format("over {} messages, {} keys or {} values in one record: split it",
                                max_record_lists_and_objects, max_record_keys, max_record_values));
    }
  }

 private:
  std::size_t containers_ = 0;
  std::size_t keys_ = 0;
  std::size_t values_ = 0;
};

constexpr const char* out_of_memory =
    "more than the memory left can hold: split long records, or allow more memory";

// Parses a line or an array, and hands over each record as soon as it is whole.
class RecordParser {
 public:
  RecordParser(const xdna_gemm::InputFile& file, const char* unit,
               const std::function<bool(const std::string&)>& wanted,
               const std::function<void(Record&)>& visit)
      : name_(file.path().string()),
        unit_(unit),
        in_array_(starts_with_array(file)),
        wanted_(wanted),
        visit_(visit) {}

  bool in_array() const { return in_array_; }

  void parse(const TextPiece& piece) {
    if (piece.text.find_first_not_of(json_spaces) == std::string_view::npos) return;
    record_ = {.place = fmt::format("{}, {} {}", name_, unit_, piece.first_line),
               .offset_bytes = piece.offset_bytes};
    try {
      std::ignore = RecordJson::parse(piece.text,
                                      [this](int depth, RecordJson::parse_event_t event, RecordJson& parsed) {
                                        return keeps(depth - (in_array_ ? 1 : 0), event, parsed);
                                      });
    } catch (const RecordJson::parse_error& error) {
      const std::string_view before = piece.text.substr(0, std::min(error.byte, piece.text.size()) - 1);
      record_.place = fmt::format("{}, line {}", name_, piece.first_line + std::ranges::count(before, '\n'));
      if (const auto quirk = xdna_gemm::python_quirk(piece.text, error)) record_.refuse(*quirk);
      refuse_form(fmt::format("JSON that is invalid or unfinished at byte {}",
                              error.byte - (before.rfind('\n') + 1)));
    } catch (const RecordJson::out_of_range&) {
      refuse_form("a number that is out of range");
    } catch (const std::bad_alloc&) {
      record_.refuse(out_of_memory);
    }
    if (!in_array_) visit_(record_);  // only now is the rest of the line known to be blank
  }

 private:
  [[noreturn]] void refuse_form(std::string_view found) const {
    record_.refuse(fmt::format(
        R"({}, expected one object a line, such as {{"text": "..."}}, or an array of them)", found));
  }

  // A record's own depth is 0.
  bool keeps(int depth, RecordJson::parse_event_t event, RecordJson& parsed) {
    using enum RecordJson::parse_event_t;
    if (depth < 0) return true;
    // The parser does not tell where it is, so this is an estimate, for showing progress.
    if (in_array_)
      record_.offset_bytes += 2 + (parsed.is_string() ? parsed.get_ref<const std::string&>().size() : 0);
    if (xdna_gemm::nests_too_deeply(depth, event))
      refuse_form(fmt::format("over {} levels of nesting", xdna_gemm::max_json_levels));
    if (depth == 0) return keeps_record(event, parsed);
    if (depth == 1 && event == key) in_wanted_field_ = wanted_(parsed.get_ref<const std::string&>());
    if (!in_wanted_field_) return false;
    size_.add(record_, event);
    return true;
  }

  bool keeps_record(RecordJson::parse_event_t event, RecordJson& parsed) {
    if (event == RecordJson::parse_event_t::object_end) {
      record_.fields = std::exchange(parsed, RecordJson::object());
      if (in_array_) visit_(record_);
      return false;
    }
    if (in_array_) record_.place = fmt::format("{}, record {}", name_, ++count_);
    if (event != RecordJson::parse_event_t::object_start)
      refuse_form(event == RecordJson::parse_event_t::array_start ? "an array"
                                                                  : fmt::format("a {}", parsed.type_name()));
    size_ = {};
    return true;
  }

  const std::string name_;
  const char* const unit_;  // "line" or "row"
  const bool in_array_;
  const std::function<bool(const std::string&)>& wanted_;
  const std::function<void(Record&)>& visit_;
  Record record_;
  std::size_t count_ = 0;
  bool in_wanted_field_ = false;
  RecordSize size_;
};

}  // namespace

void Record::refuse(std::string_view found) const { fail(ErrorCode::bad_file, "{}: found {}", place, found); }

RecordJson Record::parse(std::string_view text) const try {
  RecordSize size;
  const auto keeps = [&](int depth, RecordJson::parse_event_t event, RecordJson&) {
    if (xdna_gemm::nests_too_deeply(depth, event))
      refuse(fmt::format("over {} levels of nesting", xdna_gemm::max_json_levels));
    size.add(*this, event);
    return true;
  };
  return RecordJson::parse(text, keeps, false);
} catch (const std::bad_alloc&) {
  refuse(out_of_memory);
}

void for_each_json_record(const xdna_gemm::InputFile& file,
                          const std::function<bool(const std::string&)>& wanted,
                          const std::function<void(Record&)>& visit) {
  RecordParser parser(file, "line", wanted, visit);
  for_each_piece(file, {parser.in_array() ? "" : "\n"}, [&](const TextPiece& piece) { parser.parse(piece); });
}

void for_each_parquet_record(const xdna_gemm::InputFile& file, std::span<const std::string> columns,
                             const std::function<bool(const std::string&)>& wanted,
                             const std::function<void(Record&)>& visit) {
  if (!std::filesystem::is_regular_file(file.path()))
    fail(ErrorCode::invalid_argument, "{} is Parquet, which cannot come through a pipe: give its file",
         file.path().string());
  const RecordJson request{{"job", "read_parquet"},
                           {"path", std::filesystem::canonical(file.path()).string()},
                           {"columns", std::vector(columns.begin(), columns.end())}};
  RecordParser parser(file, "row", wanted, visit);
  std::uint64_t rows = 0;
  std::uint64_t row = 0;
  std::uint64_t unpacked_bytes = 0;
  const auto read_line = [&](std::string_view line) {
    unpacked_bytes += line.size();
    if (unpacked_bytes > max_data_file_bytes) {
      fail(ErrorCode::invalid_argument,
           "{} unpacks to over {} bytes, the limit for data. Train on a part of it", file.path().string(),
           max_data_file_bytes);
    }
    if (row == 0) rows = RecordJson::parse(line).get<std::uint64_t>();
    if (row > 0) parser.parse({line, row, file.size_bytes() * (row - 1) / std::max(rows, row)});
    ++row;
  };
  Helper().ask(request.dump(-1, ' ', false, RecordJson::error_handler_t::replace), read_line);
}

}  // namespace finetune
