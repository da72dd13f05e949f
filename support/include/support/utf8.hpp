// Text from bytes that may be anything.
#pragma once

#include <string>
#include <string_view>

#include "support/input_json.hpp"

namespace xdna_gemm {

// Puts U+FFFD for each sequence that is not UTF-8.
inline std::string replace_invalid_utf8(std::string_view bytes) {
  const std::string quoted = InputJson(bytes).dump(-1, ' ', false, InputJson::error_handler_t::replace);
  return InputJson::parse(std::string_view(quoted)).get<std::string>();
}

}  // namespace xdna_gemm
