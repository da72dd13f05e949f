// A model's or an adapter's config, read as Transformers reads it.
#pragma once

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <string>
#include <vector>

#include "support/fail.hpp"
#include "support/parse_json.hpp"
#include "xdna_gemm/shape.hpp"

namespace xdna_gemm {

// A key that is absent or null has Transformers' default.
class ConfigFile {
 public:
  // `advice` is what to do about a setting that is not supported.
  ConfigFile(std::filesystem::path path, InputJson fields, std::string advice)
      : path_(std::move(path)), fields_(std::move(fields)), advice_(std::move(advice)) {}
  ConfigFile(const std::filesystem::path& path, std::uint64_t max_bytes)
      : ConfigFile(path, read_json_object(path, max_bytes), "") {}

  const std::filesystem::path& path() const { return path_; }
  const InputJson& fields() const { return fields_; }
  bool has(const char* key) const { return fields_.contains(key) && !fields_[key].is_null(); }

  // Other fields, whose faults are reported as this file's.
  ConfigFile with(InputJson fields) const { return {path_, std::move(fields), advice_}; }

  // The object under `key`, which is empty if there is none.
  ConfigFile part(const char* key) const {
    if (has(key) && !fields_[key].is_object()) refuse(key, "an object");
    return with(has(key) ? fields_[key] : InputJson::object());
  }

  std::string text(const char* key, const std::string& fallback) const {
    if (has(key) && !fields_[key].is_string()) refuse(key, "a name");
    return has(key) ? fields_[key].get<std::string>() : fallback;
  }

  bool is_on(const char* key, bool fallback = false) const {
    if (has(key) && !fields_[key].is_boolean()) refuse(key, "true or false");
    return has(key) ? fields_[key] == true : fallback;
  }

  // A `fallback` of 0 means that the key must be given.
  double positive(const char* key, double fallback, double most = 1e12) const {
    if (!has(key) && fallback != 0) return fallback;
    const double number = has(key) && fields_[key].is_number() ? fields_[key].get<double>() : 0;
    if (number < 1e-30 || number > most) refuse(key, fmt::format("a number above 0 and at most {}", most));
    return number;
  }

  Index size(const char* key, Index fallback, Index most, Index least = 1) const {
    if (!has(key)) return fallback;
    const InputJson& value = fields_[key];
    const double number = value.is_number() ? value.get<double>() : -1;
    if (number < static_cast<double>(least) || number > static_cast<double>(most) ||
        number != std::trunc(number))
      refuse(key, fmt::format("a whole number from {} to {}", least, most));
    return static_cast<Index>(number);
  }

  void require(const char* key, const std::vector<InputJson>& supported) const {
    if (has(key) && std::ranges::count(supported, fields_[key]) == 0)
      unsupported(key, supported.front().dump());
  }

  // For a value that is sound, but that nothing here computes.
  [[noreturn]] void unsupported(const char* key, std::string_view expected) const {
    refuse(key, fmt::format("{}{}{}", expected, advice_.empty() ? "" : ". ", advice_));
  }

  [[noreturn]] void refuse(const char* key, std::string_view expected) const {
    fail(ErrorCode::bad_file, "{0} has {1} = {2:.80}, but {1} must be {3}", path_.string(), key,
         fields_.value(key, InputJson()).dump(), expected);
  }

 private:
  std::filesystem::path path_;
  InputJson fields_;
  std::string advice_;
};

}  // namespace xdna_gemm
