#include "text/json_records.hpp"

#include <algorithm>

#include "common/helper.hpp"
#include "support/parse_json.hpp"
#include "text/text_file.hpp"
#include "text/token_file.hpp"

namespace finetune {
namespace {

constexpr std::string_view json_spaces = " \t\r\n";

bool starts_with_array(const xdna_gemm::InputFile& file) {
  const std::string start = file.read(0, std::min<std::uint64_t>(file.size_bytes(), 1 << 12));
  const std::size_t first = start.find_first_not_of(json_spaces, start.starts_with("\xef\xbb\xbf") ? 3 : 0);
  return first != std::string::npos && start[first] == '[';
}

// Parses a line or an array, and hands over each record as soon as it is whole.
class RecordParser {
 public:
  RecordParser(const xdna_gemm::InputFile& file, const char* unit, const Names& wanted,
               const VisitRecord& visit)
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
      std::ignore = RecordJson::parse(piece.text, std::bind_front(&RecordParser::keeps, this));
    } catch (const RecordJson::parse_error& error) {
      const std::string_view before = piece.text.substr(0, std::min(error.byte, piece.text.size()) - 1);
      record_.place = fmt::format("{}, line {}", name_, piece.first_line + std::ranges::count(before, '\n'));
      if (const auto quirk = xdna_gemm::python_quirk(piece.text, error)) record_.refuse("{}", *quirk);
      refuse_form(fmt::format("JSON that is invalid or unfinished at byte {}",
                              error.byte - (before.rfind('\n') + 1)));
    } catch (const RecordJson::out_of_range&) {
      refuse_form("a number that is out of range");
    } catch (const std::bad_alloc&) {
      record_.refuse_for_memory();
    }
    if (!in_array_) visit_(record_);  // only now is the rest of the line known to be blank
  }

 private:
  [[noreturn]] void refuse_form(std::string_view found) const {
    record_.refuse(R"({}, expected one object a line, such as {{"text": "..."}}, or an array of them)",
                   found);
  }

  bool keeps(int depth, RecordJson::parse_event_t event, RecordJson& parsed) {
    using enum RecordJson::parse_event_t;
    if (in_array_ && depth-- == 0) return true;  // a record's own depth is 0
    // The parser does not tell where it is, so this is an estimate, for showing progress.
    if (in_array_)
      record_.offset_bytes += 2 + (parsed.is_string() ? parsed.get_ref<const std::string&>().size() : 0);
    if (xdna_gemm::nests_too_deeply(depth, event))
      refuse_form(fmt::format("over {} levels of nesting", xdna_gemm::max_json_levels));
    if (depth == 0) return keeps_record(event, parsed);
    if (depth == 1 && event == key)
      in_wanted_field_ = std::ranges::count(wanted_, parsed.get_ref<const std::string&>()) > 0;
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
  const Names& wanted_;
  const VisitRecord& visit_;
  Record record_;
  std::size_t count_ = 0;
  bool in_wanted_field_ = false;
  RecordSize size_;
};

}  // namespace

void for_each_json_record(const xdna_gemm::InputFile& file, const Names& wanted, const VisitRecord& visit) {
  RecordParser parser(file, "line", wanted, visit);
  for_each_piece(file, {parser.in_array() ? "" : "\n"}, [&](const TextPiece& piece) { parser.parse(piece); });
}

void for_each_parquet_record(const xdna_gemm::InputFile& file, const Names& wanted,
                             const VisitRecord& visit) {
  if (!std::filesystem::is_regular_file(file.path()))
    fail(ErrorCode::invalid_argument, "{} is Parquet, which cannot come through a pipe: give its file",
         file.path().string());
  const RecordJson request{{"job", "read_parquet"},
                           {"path", std::filesystem::canonical(file.path()).string()},
                           {"columns", wanted}};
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
  xdna_gemm::cli::Helper().ask(request.dump(-1, ' ', false, RecordJson::error_handler_t::replace), read_line);
}

}  // namespace finetune
