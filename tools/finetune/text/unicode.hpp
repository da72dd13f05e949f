// What the tokenizer needs of Unicode. PCRE2 and utf8proc stay behind this header.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace finetune {

// The offset of the first sequence that is not UTF-8.
std::optional<std::size_t> find_invalid_utf8(std::string_view bytes);

std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

std::string lower_case(std::string text);  // of ASCII alone

// The functions below need valid UTF-8, which they do not check.

// Sorting the accents on one letter takes quadratic time.
inline constexpr std::size_t max_combining_marks = 1024;

std::string to_nfc(std::string_view text);

// Without what Python's str.strip() takes off.
std::string_view stripped(std::string_view text);

// Of Unicode's White_Space, which is what Hugging Face strips.
std::size_t leading_space_bytes(std::string_view text);
std::size_t trailing_space_bytes(std::string_view text);

constexpr bool continues_character(char byte) { return (byte & 0xc0) == 0x80; }

// Whether one word surely ends and another starts between these bytes, whatever surrounds them and whichever
// the pattern. Some patterns join a line end to the signs before it.
constexpr bool is_word_break(char before, char after) {
  const char lower = static_cast<char>(before | ' ');
  const bool is_letter_or_digit = (lower >= 'a' && lower <= 'z') || (before >= '0' && before <= '9');
  return after == ' ' ? before > ' ' && before <= '~'
                      : is_letter_or_digit && (after == '\n' || after == '\r');
}

// As Python's re.fullmatch. Empty if the expression is not one, or takes too long.
std::optional<bool> matches_whole(std::string_view expression, std::string_view text);

enum class WordPattern { gpt2, llama3, qwen2, tekken, o200k };

// By the regular expression in a tokenizer.json.
std::optional<WordPattern> find_word_pattern(std::string_view expression);

// Cuts text into the pieces that BPE merges within.
void for_each_word(std::string_view text, WordPattern pattern,
                   const std::function<void(std::string_view)>& visit);

// Cuts text into single digits and what lies between them.
void split_at_digits(std::string_view text, const std::function<void(std::string_view)>& visit);

}  // namespace finetune
