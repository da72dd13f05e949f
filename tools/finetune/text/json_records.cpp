#include "text/json_records.hpp"

#include <algorithm>

#include "common.hpp"
#include "support/parse_json.hpp"

namespace finetune {
namespace {

using json = xdna_gemm::InputJson;

constexpr std::string_view json_spaces = " \t\r\n";

bool starts_with_array(const xdna_gemm::InputFile& file) {
  const std::string start = file.read(0, std::min<std::uint64_t>(file.size_bytes(), 1 << 12));
  const std::size_t first = start.find_first_not_of(json_spaces, start.starts_with("\xef\xbb\xbf") ? 3 : 0);
  return first != std::string::npos && start[first] == '[';
}

// Parses a line or an array, and hands over each record as soon as it is whole.
class RecordParser {
 public:
  RecordParser(const xdna_gemm::InputFile& file, const std::function<bool(const std::string&)>& wanted,
               const std::function<void(Record&)>& visit)
      : name_(file.path().string()), in_array_(starts_with_array(file)), wanted_(wanted), visit_(visit) {}

  bool in_array() const { return in_array_; }

  void parse(const TextPiece& piece) {
    if (piece.text.find_first_not_of(json_spaces) == std::string_view::npos) return;
    record_ = {.place = fmt::format("{}, line {}", name_, piece.first_line),
               .offset_bytes = piece.offset_bytes};
    try {
      std::ignore = json::parse(piece.text, [this](int depth, json::parse_event_t event, json& parsed) {
        return keeps(depth - (in_array_ ? 1 : 0), event, parsed);
      });
    } catch (const json::parse_error& error) {
      const std::string_view before = piece.text.substr(0, std::min(error.byte, piece.text.size()) - 1);
      record_.place = fmt::format("{}, line {}", name_, piece.first_line + std::ranges::count(before, '\n'));
      if (const auto quirk = xdna_gemm::python_quirk(piece.text, error)) record_.refuse(*quirk);
      refuse_form(fmt::format("JSON that is invalid or unfinished at byte {}",
                              error.byte - (before.rfind('\n') + 1)));
    } catch (const json::out_of_range&) {
      refuse_form("a number that is out of range");
    } catch (const std::bad_alloc&) {
      record_.refuse("more than the memory left can hold: split long records, or allow more memory");
    }
    if (!in_array_) visit_(record_);  // only now is the rest of the line known to be blank
  }

 private:
  [[noreturn]] void refuse_form(std::string_view found) const {
    record_.refuse(fmt::format(
        R"({}, expected one object a line, such as {{"text": "..."}}, or an array of them)", found));
  }

  // A record's own depth is 0.
  bool keeps(int depth, json::parse_event_t event, json& parsed) {
    using enum json::parse_event_t;
    if (depth < 0) return true;
    if (xdna_gemm::nests_too_deeply(depth, event))
      refuse_form(fmt::format("over {} levels of nesting", xdna_gemm::max_json_levels));
    if (depth == 0) return keeps_record(event, parsed);
    if (depth == 1 && event == key) in_wanted_field_ = wanted_(parsed.get_ref<const std::string&>());
    if (!in_wanted_field_) return false;
    containers_ += event == object_start || event == array_start ? 1 : 0;
    if (containers_ > max_record_lists_and_objects || ++values_ > max_record_values) {
      record_.refuse(fmt::format("over {} messages or {} values in one record: split it",
                                 max_record_lists_and_objects, max_record_values));
    }
    return true;
  }

  bool keeps_record(json::parse_event_t event, json& parsed) {
    if (event == json::parse_event_t::object_end) {
      record_.fields = std::exchange(parsed, json::object());
      if (in_array_) visit_(record_);
      return false;
    }
    if (in_array_) record_.place = fmt::format("{}, record {}", name_, ++count_);
    if (event != json::parse_event_t::object_start)
      refuse_form(event == json::parse_event_t::array_start ? "an array"
                                                            : fmt::format("a {}", parsed.type_name()));
    containers_ = values_ = 0;
    return true;
  }

  const std::string name_;
  const bool in_array_;
  const std::function<bool(const std::string&)>& wanted_;
  const std::function<void(Record&)>& visit_;
  Record record_;
  std::size_t count_ = 0;
  bool in_wanted_field_ = false;
  std::size_t containers_ = 0;
  std::size_t values_ = 0;
};

}  // namespace

void Record::refuse(std::string_view found) const { fail(ErrorCode::bad_file, "{}: found {}", place, found); }

void for_each_json_record(const xdna_gemm::InputFile& file,
                          const std::function<bool(const std::string&)>& wanted,
                          const std::function<void(Record&)>& visit) {
  RecordParser parser(file, wanted, visit);
  for_each_piece(file, {parser.in_array() ? "" : "\n"}, [&](const TextPiece& piece) { parser.parse(piece); });
}

}  // namespace finetune
