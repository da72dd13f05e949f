#include "text/unicode.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <new>

#include "common.hpp"

namespace finetune {
namespace {

using Pattern = std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)>;
using Match = std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)>;

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

[[noreturn]] void fail_in_pcre2(int status) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(status, message.data(), message.size());
  fail(ErrorCode::unsupported, "PCRE2 cannot split the text: {}",
       reinterpret_cast<const char*>(message.data()));
}

Pattern compile(std::string_view source) {
  int status = 0;
  PCRE2_SIZE offset = 0;
  Pattern pattern(
      pcre2_compile(code_units(source), source.size(), PCRE2_UTF | PCRE2_ANCHORED, &status, &offset, nullptr),
      pcre2_code_free);
  if (!pattern) fail_in_pcre2(status);
  pcre2_jit_compile(pattern.get(), PCRE2_JIT_COMPLETE);  // where this fails, PCRE2 interprets the pattern
  return pattern;
}

Match new_match() {
  Match match(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  if (!match) throw std::bad_alloc();
  return match;
}

// By WordPattern, as the tokenizers' files spell them. Each matches at every character.
constexpr std::array<std::string_view, 5> word_expressions{
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)",
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|\p{N}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
    R"(\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)"};

// White space is spelled out as Unicode's White_Space, since PCRE2's \s also takes U+180E, and Hugging Face's
// does not.
Pattern compile_words(WordPattern pattern) {
  std::string expression(word_expressions[static_cast<std::size_t>(pattern)]);
  for (const auto& [from, to] :
       {std::pair(R"([^\s)", R"([^\t-\r\x85\pZ)"), std::pair(R"(\s)", R"([\t-\r\x85\pZ])"),
        std::pair(R"(\S)", R"([^\t-\r\x85\pZ])")})
    expression = replace_all(expression, from, to);
  return compile(expression);
}

void for_each_match(std::string_view text, const Pattern& pattern,
                    const std::function<void(std::string_view)>& visit) {
  const Match match = new_match();
  while (!text.empty()) {
    // With its check, every match would read the rest of the text.
    const int status = pcre2_match(pattern.get(), code_units(text), text.size(), 0, PCRE2_NO_UTF_CHECK,
                                   match.get(), nullptr);
    if (status < 0) fail_in_pcre2(status);
    const std::size_t length = pcre2_get_ovector_pointer(match.get())[1];
    visit(text.substr(0, length));
    text.remove_prefix(length);
  }
}

// Removes it from `text`.
utf8proc_int32_t take_character(std::string_view& text) {
  utf8proc_int32_t character = 0;
  text.remove_prefix(utf8proc_iterate(code_units(text), std::ssize(text), &character));
  return character;
}

bool is_white_space(utf8proc_int32_t character) {
  const utf8proc_category_t category = utf8proc_category(character);
  return (character >= '\t' && character <= '\r') || character == 0x85 || category == UTF8PROC_CATEGORY_ZS ||
         category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

bool is_python_space(utf8proc_int32_t character) {
  return is_white_space(character) || (character >= 0x1c && character <= 0x1f);
}

}  // namespace

std::optional<std::size_t> find_invalid_utf8(std::string_view bytes) {
  if (bytes.empty()) return std::nullopt;
  static const Pattern nothing = compile("");  // PCRE2 checks the whole subject before it matches
  const Match match = new_match();
  const int status = pcre2_match(nothing.get(), code_units(bytes), bytes.size(), 0, 0, match.get(), nullptr);
  if (status >= 0) return std::nullopt;
  if (status > PCRE2_ERROR_UTF8_ERR1 || status < PCRE2_ERROR_UTF8_ERR21) fail_in_pcre2(status);
  return pcre2_get_startchar(match.get());
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  std::size_t done = 0;
  for (std::size_t at = 0; (at = text.find(from, done)) != std::string::npos; done = at + from.size())
    result.append(text, done, at - done).append(to);
  return result.append(text, done);
}

std::string to_nfc(std::string_view text) {
  constexpr utf8proc_int32_t first_that_combines = 0x300;
  bool may_change = false;
  std::size_t marks = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const utf8proc_int32_t character = take_character(rest);
    may_change |= character >= first_that_combines;
    marks = utf8proc_category(character) == UTF8PROC_CATEGORY_MN ||
                    utf8proc_category(character) == UTF8PROC_CATEGORY_MC
                ? marks + 1
                : 0;
    if (marks > max_combining_marks)
      fail(ErrorCode::invalid_argument, "the text has over {} accents on one letter: remove them",
           max_combining_marks);
  }
  if (!may_change) return std::string(text);
  utf8proc_uint8_t* bytes = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map(code_units(text), std::ssize(text), &bytes,
                   static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  if (size < 0) throw std::bad_alloc();
  const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> owner(bytes, std::free);
  return {bytes, bytes + size};
}

std::string lower_case(std::string text) {
  for (char& letter : text)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter | ' ') : letter;
  return text;
}

std::string_view stripped(std::string_view text) {
  std::size_t begin = text.size();
  std::size_t end = text.size();
  for (std::string_view rest = text; !rest.empty();) {
    const std::size_t start = text.size() - rest.size();
    if (is_python_space(take_character(rest))) continue;
    begin = std::min(begin, start);
    end = text.size() - rest.size();
  }
  return text.substr(begin, end - begin);
}

std::size_t leading_space_bytes(std::string_view text) {
  std::size_t count = 0;
  for (std::string_view rest = text; !rest.empty() && is_white_space(take_character(rest));)
    count = text.size() - rest.size();
  return count;
}

std::size_t trailing_space_bytes(std::string_view text) {
  std::size_t count = 0;
  for (std::size_t at = text.size(); at-- > 0;) {
    if (continues_character(text[at])) continue;
    if (std::string_view last = text.substr(at); !is_white_space(take_character(last))) break;
    count = text.size() - at;
  }
  return count;
}

std::optional<bool> matches_whole(std::string_view expression, std::string_view text) {
  int status = 0;
  PCRE2_SIZE offset = 0;
  const Pattern pattern(
      pcre2_compile(code_units(expression), expression.size(), PCRE2_UTF | PCRE2_ANCHORED | PCRE2_ENDANCHORED,
                    &status, &offset, nullptr),
      pcre2_code_free);
  if (!pattern) return std::nullopt;
  status = pcre2_match(pattern.get(), code_units(text), text.size(), 0, 0, new_match().get(), nullptr);
  return status >= PCRE2_ERROR_NOMATCH ? std::optional(status >= 0) : std::nullopt;
}

std::optional<WordPattern> find_word_pattern(std::string_view expression) {
  const auto* const found = std::ranges::find(word_expressions, expression);
  if (found == word_expressions.end()) return std::nullopt;
  return static_cast<WordPattern>(found - word_expressions.begin());
}

void for_each_word(std::string_view text, WordPattern pattern,
                   const std::function<void(std::string_view)>& visit) {
  using enum WordPattern;
  static const std::array compiled{compile_words(gpt2), compile_words(llama3), compile_words(qwen2),
                                   compile_words(tekken), compile_words(o200k)};
  for_each_match(text, compiled[static_cast<std::size_t>(pattern)], visit);
}

void split_at_digits(std::string_view text, const std::function<void(std::string_view)>& visit) {
  static const Pattern piece = compile(R"(\pN|\PN++)");
  for_each_match(text, piece, visit);
}

}  // namespace finetune
