// Parsing a user's JSON, for the library and the fine-tuner.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <string_view>
#include <tuple>

#include "support/fail.hpp"
#include "support/input_json.hpp"
#include "xdna_gemm/file.hpp"

namespace xdna_gemm {

// A level takes one byte to write and about 80 to hold, and copying or printing it recurses.
inline constexpr int max_json_levels = 128;

// For a callback of json::parse.
inline bool nests_too_deeply(int depth, InputJson::parse_event_t event) {
  using enum InputJson::parse_event_t;
  return depth >= max_json_levels && (event == object_start || event == array_start);
}

// The cause and the fix, where `text` is not JSON but is what Python's json module writes.
inline std::optional<std::string_view> python_quirk(std::string_view text,
                                                    const InputJson::parse_error& error) {
  const std::string_view rest = text.substr(std::min(text.size(), error.byte - 1));
  if (rest.starts_with("NaN") || rest.starts_with("Infinity")) {
    return "NaN or Infinity, which Python writes but JSON lacks: put null in its place, or drop the field "
           "(json.dumps finds it with allow_nan=False)";
  }
  if (std::string_view(error.what()).find("invalid string: surrogate") != std::string_view::npos) {
    return R"(a lone surrogate (\ud800 to \udfff), which is half of a character: remove it, as Python's )"
           R"(text.encode("utf-8", "ignore").decode() does)";
  }
  return std::nullopt;
}

// The messages leave the file's name to the caller.
inline InputJson parse_json(std::string_view text) {
  using json = InputJson;
  try {
    // This pass keeps nothing: with a callback that keeps them, a list of objects takes quadratic time.
    std::ignore = json::parse(text, [](int depth, json::parse_event_t event, json&) {
      if (!nests_too_deeply(depth, event)) return false;
      throw Error(ErrorCode::bad_file, fmt::format("it has over {} levels of nesting", max_json_levels));
    });
    return json::parse(text);
  } catch (const json::exception& error) {
    const auto* const syntax = dynamic_cast<const json::parse_error*>(&error);
    if (const auto quirk = syntax != nullptr ? python_quirk(text, *syntax) : std::nullopt) {
      fail(ErrorCode::bad_file, "line {} has {}", 1 + std::ranges::count(text.substr(0, syntax->byte), '\n'),
           *quirk);
    }
    fail(ErrorCode::bad_file, "not valid JSON in UTF-8: {:.200}", error.what());
  }
}

[[noreturn]] inline void fail_damaged(const std::filesystem::path& file, std::string_view cause) {
  fail(ErrorCode::bad_file, "{} is damaged: {}. Download or save it again", file.string(), cause);
}

// For the files in a model's folder.
inline InputJson read_json_object(const std::filesystem::path& file, std::uint64_t max_bytes) {
  const std::string text = read_file(file, max_bytes);
  InputJson contents;
  try {
    contents = parse_json(text);
  } catch (const Error& error) {
    fail_damaged(file, error.what());
  }
  if (!contents.is_object())
    fail_damaged(file, fmt::format("found a JSON {}, expected an object", contents.type_name()));
  return contents;
}

}  // namespace xdna_gemm
