// One record of training data, from a file of any kind, and its fields as the types that a reader needs.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common.hpp"
#include "support/input_json.hpp"

namespace finetune {

// As InputJson, but with keys in the file's order, which a template prints them in.
using RecordJson =
    nlohmann::basic_json<nlohmann::ordered_map, std::vector, std::string, bool, std::int64_t, std::uint64_t,
                         double, std::allocator, xdna_gemm::InputJsonSerializer>;

}  // namespace finetune

template <>
inline void finetune::RecordJson::json_value::destroy(value_t type) {
  if (type == value_t::object) delete object;
  if (type == value_t::array) delete array;
  if (type == value_t::string) delete string;
}

namespace finetune {

using Names = std::vector<std::string>;

// Tables and Arrow give every record every field, and leave those that it lacks empty or null.
bool has(const RecordJson& object, std::string_view name);
std::string first_of(const RecordJson& object, const Names& names);  // empty if it has none

std::optional<bool> truth_of(const RecordJson& value);

struct Record {
  RecordJson fields;
  std::string place;  // such as "a.jsonl, line 3"
  std::uint64_t offset_bytes = 0;

  template <typename... Arguments>
  [[noreturn]] void refuse(fmt::format_string<Arguments...> found, Arguments&&... arguments) const {
    fail(ErrorCode::bad_file, "{}: found {}", place,
         fmt::format(found, std::forward<Arguments>(arguments)...));
  }
  [[noreturn]] void refuse_for_memory() const;

  // `object` is the fields or a part of them. A list or a mapping may be JSON text, and is empty if absent.
  std::string text(const RecordJson& object, const std::string& name) const;
  bool truth(const RecordJson& object, const std::string& name) const;
  RecordJson list(const RecordJson& object, const std::string& name) const;
  RecordJson mapping(const RecordJson& object, const std::string& name) const;
};

using VisitRecord = std::function<void(const Record&)>;

// Counts what a parser is about to hold, and refuses a record that is too large.
struct RecordSize {
  void add(const Record& record, RecordJson::parse_event_t event);

  std::size_t containers = 0;
  std::size_t keys = 0;
  std::size_t values = 0;
};

}  // namespace finetune
