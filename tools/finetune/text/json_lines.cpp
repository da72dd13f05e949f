#include "text/json_lines.hpp"

#include "common.hpp"
#include "src/io/parse_json.hpp"

namespace gpt2 {

std::string text_field(const std::filesystem::path& file, const TextPiece& line, const std::string& name) {
  using nlohmann::json;
  const auto refuse = [&](std::string_view found) {
    fail(ErrorCode::bad_file,
         R"({}, line {}: found {}, expected one object a line, such as {{"text": "..."}})", file.string(),
         line.first_line, found);
  };
  if (line.text.starts_with('[')) refuse("an array (`jq -c '.[]'` converts it)");
  const auto keep_only_text = [&](int depth, json::parse_event_t event, const json& parsed) {
    if (xdna_gemm::nests_too_deeply(depth, event))
      refuse(fmt::format("over {} levels of nesting", xdna_gemm::max_json_levels));
    if (depth == 0) return event != json::parse_event_t::array_start;
    return depth == 1 && (event != json::parse_event_t::key || parsed == name);
  };
  json record;
  try {
    record = json::parse(line.text, keep_only_text);
  } catch (const json::parse_error& error) {
    if (const auto quirk = xdna_gemm::python_quirk(line.text, error))
      fail(ErrorCode::bad_file, "{}, line {}: found {}", file.string(), line.first_line, *quirk);
    refuse(fmt::format("JSON that is invalid or unfinished at byte {}", error.byte));
  } catch (const json::out_of_range&) {
    refuse("a number that is out of range");
  }
  if (!record.contains(name)) refuse(fmt::format(R"(no "{}" field (--text-column names another))", name));
  json& text = record[name];
  if (!text.is_string()) refuse(fmt::format(R"(a "{}" of type {})", name, text.type_name()));
  return std::move(text.get_ref<std::string&>());
}

}  // namespace gpt2
