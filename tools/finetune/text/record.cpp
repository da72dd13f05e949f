#include "text/record.hpp"

#include <algorithm>

#include "support/parse_json.hpp"
#include "text/unicode.hpp"

namespace finetune {
namespace {

constexpr std::size_t max_containers = 1 << 12;
constexpr std::size_t max_keys = 1 << 15;
constexpr std::size_t max_values = 1 << 22;

// Discarded if it is not JSON.
RecordJson parse_inside(const Record& record, std::string_view text) try {
  RecordSize size;
  const auto keeps = [&](int depth, RecordJson::parse_event_t event, RecordJson&) {
    if (xdna_gemm::nests_too_deeply(depth, event))
      record.refuse("over {} levels of nesting", xdna_gemm::max_json_levels);
    size.add(record, event);
    return true;
  };
  return RecordJson::parse(text, keeps, false);
} catch (const std::bad_alloc&) {
  record.refuse_for_memory();
}

RecordJson structure(const Record& record, const RecordJson& object, const std::string& name,
                     RecordJson empty) {
  if (!has(object, name)) return empty;
  const RecordJson& given = object[name];
  RecordJson value = given.is_string() ? parse_inside(record, given.get_ref<const std::string&>()) : given;
  const char* const expected = empty.is_array() ? "a list" : "an object";
  if (value.is_discarded())
    record.refuse(R"(a "{}" that is text but not JSON, expected {}: write it with json.dumps)", name,
                  expected);
  if (value.empty()) return empty;
  if (value.type() == empty.type()) return value;
  if (value.is_object()) return RecordJson::array({std::move(value)});
  record.refuse(R"(a "{}" of type {}, expected {})", name, value.type_name(), expected);
}

}  // namespace

bool has(const RecordJson& object, std::string_view name) {
  const auto found = name.empty() ? object.end() : object.find(name);
  if (found == object.end()) return false;
  return found->is_string() ? !found->get_ref<const std::string&>().empty() : !found->empty();
}

std::string first_of(const RecordJson& object, const Names& names) {
  const auto found = std::ranges::find_if(names, [&](const std::string& name) { return has(object, name); });
  return found != names.end() ? *found : "";
}

// A table has only text, and spreadsheets write TRUE.
std::optional<bool> truth_of(const RecordJson& value) {
  const std::string word = lower_case(value.is_string() ? value.get<std::string>() : value.dump());
  if (word == "true" || word == "1" || word == "1.0") return true;
  if (word == "false" || word == "0" || word == "0.0") return false;
  return std::nullopt;
}

void Record::refuse_for_memory() const {
  refuse("more than the memory left can hold: split long records, or allow more memory");
}

std::string Record::text(const RecordJson& object, const std::string& name) const {
  if (!object.contains(name)) refuse(R"(no "{}" where one is needed)", name);
  if (!object[name].is_string())
    refuse(R"(a "{}" of type {}, expected a string)", name, object[name].type_name());
  return object[name].get<std::string>();
}

bool Record::truth(const RecordJson& object, const std::string& name) const {
  if (const auto found = truth_of(object[name])) return *found;
  refuse(R"(a "{}" of {:.40}, expected 0 or 1: change it, or rename the field)", name, object[name].dump());
}

RecordJson Record::list(const RecordJson& object, const std::string& name) const {
  return structure(*this, object, name, RecordJson::array());
}

RecordJson Record::mapping(const RecordJson& object, const std::string& name) const {
  return structure(*this, object, name, RecordJson::object());
}

void RecordSize::add(const Record& record, RecordJson::parse_event_t event) {
  using enum RecordJson::parse_event_t;
  containers += event == object_start || event == array_start ? 1 : 0;
  keys += event == key ? 1 : 0;
  if (containers > max_containers || keys > max_keys || ++values > max_values)
    record.refuse("over {} messages, {} keys or {} values in one record: split it", max_containers, max_keys,
                  max_values);
}

}  // namespace finetune
