// What the tokenizer needs of Unicode. PCRE2 stays behind this header.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace gpt2 {

// The offset of the first sequence that is not UTF-8.
std::optional<std::size_t> find_invalid_utf8(std::string_view bytes);

std::string replace_invalid_utf8(std::string_view bytes);

// Whether one word surely ends and another starts between these bytes, whatever surrounds them.
constexpr bool is_word_break(char before, char after) {
  return before > ' ' && before <= '~' && (after == ' ' || after == '\n' || after == '\r');
}

// Cuts text into the pieces that BPE merges within. It must be valid UTF-8, which is not checked.
void for_each_word(std::string_view text, const std::function<void(std::string_view)>& visit);

}  // namespace gpt2
