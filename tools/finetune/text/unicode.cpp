#include "text/unicode.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <memory>
#include <new>
#include <nlohmann/json.hpp>

#include "common.hpp"

namespace gpt2 {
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

// GPT-2's pattern, which matches at every character. White space is spelled out as Unicode's White_Space,
// since PCRE2's \s also takes U+180E, and Hugging Face's does not.
std::string word_pattern() {
  return fmt::format(R"('(?:[stmd]|re|ve|ll)| ?\pL++| ?\pN++| ?[^{0}\pL\pN]++|[{0}]+(?![^{0}])|[{0}]++)",
                     R"(\t-\r\x85\pZ)");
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

std::string replace_invalid_utf8(std::string_view bytes) {
  using nlohmann::json;
  return json::parse(json(bytes).dump(-1, ' ', false, json::error_handler_t::replace)).get<std::string>();
}

void for_each_word(std::string_view text, const std::function<void(std::string_view)>& visit) {
  static const Pattern word = compile(word_pattern());
  const Match match = new_match();
  while (!text.empty()) {
    // With its check, every match would read the rest of the text.
    const int status =
        pcre2_match(word.get(), code_units(text), text.size(), 0, PCRE2_NO_UTF_CHECK, match.get(), nullptr);
    if (status < 0) fail_in_pcre2(status);
    const std::size_t length = pcre2_get_ovector_pointer(match.get())[1];
    visit(text.substr(0, length));
    text.remove_prefix(length);
  }
}

}  // namespace gpt2
