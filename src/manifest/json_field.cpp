#include "src/manifest/json_field.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "support/parse_json.hpp"

namespace xdna_gemm {

JsonField::JsonField(std::shared_ptr<const InputJson> value, std::string place)
    : value_(std::move(value)), place_(std::move(place)) {}

JsonField JsonField::parse(std::string_view text) {
  return {std::make_shared<const InputJson>(parse_json(text)), ""};
}

JsonField JsonField::child(const InputJson& value, std::string place) const {
  return {std::shared_ptr<const InputJson>(value_, &value), std::move(place)};
}

std::string_view JsonField::name() const { return place_.empty() ? std::string_view("the file") : place_; }

void JsonField::refuse(std::string_view expected) const {
  const std::string found =
      value_->is_structured() ? fmt::format("an {}", value_->type_name()) : value_->dump();
  fail(ErrorCode::bad_file, "{} must be {}, not {:.80}", name(), expected, found);
}

std::optional<JsonField> JsonField::find(std::string_view key) const {
  if (!value_->is_object()) refuse("an object");
  const auto found = value_->find(key);
  if (found == value_->end()) return std::nullopt;
  return child(*found, fmt::format("{}{}{}", place_, place_.empty() ? "" : ".", key));
}

JsonField JsonField::operator[](std::string_view key) const {
  if (auto field = find(key)) return *std::move(field);
  fail(ErrorCode::bad_file, "{} lacks the field '{}'", name(), key);
}

void JsonField::allow_only(const std::vector<std::string_view>& keys) const {
  if (!value_->is_object()) refuse("an object");
  for (const auto& field : value_->items()) {
    if (std::ranges::count(keys, field.key()) == 0) {
      fail(ErrorCode::bad_file, "{} has an unknown field '{:.80}': its fields are {}", name(), field.key(),
           fmt::join(keys.begin(), keys.end(), ", "));
    }
  }
}

std::vector<JsonField> JsonField::items(std::size_t max_count) const {
  if (!value_->is_array()) refuse("an array");
  if (value_->size() > max_count) {
    fail(ErrorCode::bad_file, "{} has {} items, and may have at most {}", name(), value_->size(), max_count);
  }
  std::vector<JsonField> fields;
  for (const InputJson& item : *value_)
    fields.push_back(child(item, fmt::format("{}[{}]", place_, fields.size())));
  return fields;
}

std::vector<JsonField> JsonField::tuple(std::size_t count) const {
  if (!value_->is_array() || value_->size() != count) {
    fail(ErrorCode::bad_file, "{} must be an array of {} items", name(), count);
  }
  return items(count);
}

bool JsonField::is_null() const { return value_->is_null(); }

bool JsonField::flag() const {
  if (!value_->is_boolean()) refuse("true or false");
  return value_->get<bool>();
}

double JsonField::number() const {
  if (!value_->is_number()) refuse("a number");
  return value_->get<double>();
}

// As in JSON Schema, 256.0 is an integer.
Index JsonField::integer(Index least, Index most) const {
  const double value = value_->is_number() ? value_->get<double>() : std::nan("");
  if (value != std::floor(value) || value < static_cast<double>(least) || value > static_cast<double>(most)) {
    refuse(fmt::format("a whole number from {} to {}", least, most));
  }
  return static_cast<Index>(value);
}

std::string JsonField::text() const {
  if (!value_->is_string()) refuse("a string");
  return value_->get<std::string>();
}

}  // namespace xdna_gemm
