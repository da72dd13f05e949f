// A value in a JSON file that knows where it lies, so that every refusal names its field.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "src/io/complaints.hpp"
#include "support/input_json.hpp"
#include "xdna_gemm/shape.hpp"

namespace xdna_gemm {

inline constexpr std::uint64_t max_json_file_bytes = std::uint64_t{1} << 24;

// Each accessor throws for a value of another type. The messages leave the file's name to the caller.
class JsonField {
 public:
  static JsonField parse(std::string_view text);

  JsonField operator[](std::string_view key) const;
  std::optional<JsonField> find(std::string_view key) const;
  void allow_only(const std::vector<std::string_view>& keys) const;
  std::vector<JsonField> items(std::size_t max_count) const;
  std::vector<JsonField> tuple(std::size_t count) const;  // an array of just that many

  bool is_null() const;
  bool flag() const;
  double number() const;
  Index integer(Index least = 1, Index most = max_dimension) const;
  std::string text() const;

 private:
  JsonField(std::shared_ptr<const InputJson> value, std::string place);
  JsonField child(const InputJson& value, std::string place) const;
  [[noreturn]] void refuse(std::string_view expected) const;
  std::string_view name() const;

  std::shared_ptr<const InputJson> value_;  // it shares ownership of the whole document
  std::string place_;                       // such as families[0].rows
};

}  // namespace xdna_gemm
