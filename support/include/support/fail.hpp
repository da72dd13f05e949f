// Raising an Error with a formatted message.
#pragma once

#include <fmt/format.h>

#include <utility>

#include "xdna_gemm/error.hpp"

namespace xdna_gemm {

template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> message, Args&&... args) {
  throw Error(code, fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace xdna_gemm
