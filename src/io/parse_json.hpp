// Parsing a user's JSON, for the library and the fine-tuner. It needs only the public API.
#pragma once

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <string_view>
#include <tuple>

#include "xdna_gemm/error.hpp"

namespace xdna_gemm {

// A level takes one byte to write and about 80 to hold, and copying or printing it recurses.
inline constexpr int max_json_levels = 128;

// For a callback of json::parse.
inline bool nests_too_deeply(int depth, nlohmann::json::parse_event_t event) {
  using enum nlohmann::json::parse_event_t;
  return depth >= max_json_levels && (event == object_start || event == array_start);
}

// The messages leave the file's name to the caller.
inline nlohmann::json parse_json(std::string_view text) {
  using nlohmann::json;
  try {
    // This pass keeps nothing: with a callback that keeps them, a list of objects takes quadratic time.
    std::ignore = json::parse(text, [](int depth, json::parse_event_t event, json&) {
      if (!nests_too_deeply(depth, event)) return false;
      throw Error(ErrorCode::bad_file, fmt::format("it has over {} levels of nesting", max_json_levels));
    });
    return json::parse(text);
  } catch (const json::exception& error) {
    throw Error(ErrorCode::bad_file, fmt::format("not valid JSON in UTF-8: {:.200}", error.what()));
  }
}

}  // namespace xdna_gemm
