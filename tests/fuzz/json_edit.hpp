// Edits of single bytes nearly always break JSON's syntax, which is the JSON library's business. This edit
// keeps it, and so reaches our own checks.
#pragma once

#include <iterator>
#include <random>
#include <string>
#include <string_view>

namespace xdna_gemm::fuzz {

// The value at the front of the text, roughly: brackets within strings count too.
inline std::string_view leading_value(std::string_view text) {
  std::size_t end = 0;
  for (int depth = 0; end < text.size(); ++end) {
    if (text[end] == '[' || text[end] == '{') ++depth;
    if ((text[end] == ']' || text[end] == '}') && --depth < 0) break;
    if (text[end] == ',' && depth == 0) break;
  }
  return text.substr(0, end);
}

// Replaces one value with an awkward one or with another of the text's, or repeats it.
inline std::string edit_json(std::string_view text, unsigned seed) {
  static constexpr std::string_view awkward[] = {
      "null", "true", "false", "[]", "{}", "[[0]]", R"({"":{}})", R"("")", R"("0")", R"("\u0000\u001b")",
      // Numbers at and around the limits.
      "0", "1", "2", "3", "-1", "0.5", "64.0", "1e-300", "1e300", "256", "65536", "1048575", "4194304",
      "2147483647", "2147483648", "1099511627776", "9223372036854775807", "18446744073709551615"};
  std::minstd_rand random(seed);
  const auto pick_value = [&] {
    const std::size_t before = text.find_first_of(":[,", random() % (text.size() + 1));
    return leading_value(text.substr(before == std::string_view::npos ? text.size() : before + 1));
  };
  const std::string_view old = pick_value();
  const std::string choices[] = {std::string(awkward[random() % std::size(awkward)]),
                                 std::string(pick_value()), std::string(old).append(",").append(old)};
  return std::string(text).replace(old.data() - text.data(), old.size(), choices[random() % 4 % 3]);
}

}  // namespace xdna_gemm::fuzz
