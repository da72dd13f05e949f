// The one reading of a number that a person typed, for the programs' options and the C API's.
#pragma once

#include <charconv>
#include <limits>
#include <string>
#include <string_view>
#include <type_traits>

#include "support/fail.hpp"

namespace xdna_gemm {

// Without what cannot change its value: blanks around it, a plus sign, and the _ or ' of 1_000.
inline std::string bare_number(std::string_view text) {
  const auto first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {};
  text = text.substr(first, text.find_last_not_of(" \t\r\n") + 1 - first);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  const auto digit_at = [&](std::size_t i) { return i < text.size() && text[i] >= '0' && text[i] <= '9'; };
  std::string bare;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool groups_digits = (text[i] == '_' || text[i] == '\'') && digit_at(i - 1) && digit_at(i + 1);
    if (!groups_digits) bare += text[i];
  }
  return bare;
}

// Decimal in every locale, so 010 is ten; a whole number may also be 0x2A. The caller names the option.
template <class Number>
Number parse_number(std::string_view text) {
  constexpr bool whole = std::is_integral_v<Number>;
  const std::string bare = bare_number(text);
  if (bare.find(',') != std::string::npos) {
    fail(ErrorCode::invalid_argument,
         "'{:.80}' has a comma: write a decimal point as in 0.001, and 1000 without one", text);
  }
  Number value{};
  const char* const end = bare.data() + bare.size();
  std::from_chars_result read{};
  if constexpr (whole) {
    const bool hexadecimal = (bare.starts_with("0x") || bare.starts_with("0X")) && bare[2] != '-';
    read = std::from_chars(bare.data() + (hexadecimal ? 2 : 0), end, value, hexadecimal ? 16 : 10);
  } else {
    read = std::from_chars(bare.data(), end, value);
  }
  if (read.ec == std::errc{} && read.ptr == end) return value;
  if (read.ec == std::errc::result_out_of_range || (std::is_unsigned_v<Number> && bare.starts_with('-'))) {
    fail(ErrorCode::invalid_argument, "'{:.80}' is out of range: {} holds {} to {}", text,
         whole ? "this whole number" : "this number", std::numeric_limits<Number>::lowest(),
         std::numeric_limits<Number>::max());
  }
  fail(ErrorCode::invalid_argument, "'{:.80}' is not {}", text,
       whole ? "a whole number, such as 64" : "a number, such as 0.5 or 3e-5");
}

}  // namespace xdna_gemm
