// An enumeration's names, listed once and used both to print and to parse.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <string_view>

#include "support/fail.hpp"

namespace xdna_gemm {

// `names` follows the order of the enumerators, which count from 0.
template <class Enum, std::size_t count>
struct EnumNames {
  std::string_view noun;
  std::array<std::string_view, count> names;

  std::string_view name(Enum value) const { return names.at(static_cast<std::size_t>(value)); }

  Enum parse(std::string_view text) const {
    const auto found = std::ranges::find(names, text);
    if (found != names.end()) return static_cast<Enum>(found - names.begin());
    std::string choices;
    for (const std::string_view choice : names) choices.append(choices.empty() ? "" : ", ").append(choice);
    fail(ErrorCode::invalid_argument, "unknown {} '{}': use one of {}", noun, text, choices);
  }
};

}  // namespace xdna_gemm
