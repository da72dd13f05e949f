#include "tests/fuzz/properties.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <stdexcept>

#include "text/unicode.hpp"
#include "xdna_gemm/error.hpp"

namespace xdna_gemm::fuzz {

void require(bool holds, std::string_view property) {
  if (!holds) throw std::logic_error("broken property: " + std::string(property));
}

std::optional<std::string> refusal(const std::function<void()>& action) {
  try {
    action();
    return std::nullopt;
  } catch (const Error& error) {
    std::string message = error.what();
    require(!message.empty() && message.size() < 9000, "a message is short: " + message);
    require(!finetune::find_invalid_utf8(message), "a message is UTF-8: " + message);
    require(std::ranges::none_of(message, [](unsigned char byte) { return byte < ' '; }),
            "a message has no control character: " + message);
    return message;
  }
}

std::optional<std::uint64_t> figure_after(const std::optional<std::string>& message, std::string_view label) {
  const std::size_t start = message ? message->find(label) : std::string::npos;
  if (start == std::string::npos) return std::nullopt;
  std::uint64_t figure = 0;
  const char* const end = message->data() + message->size();
  if (std::from_chars(message->data() + start + label.size(), end, figure).ec != std::errc{})
    return std::nullopt;
  return figure;
}

bool same_bytes(std::span<const float> one, std::span<const float> other) {
  return one.size() == other.size() &&
         (one.empty() || std::memcmp(std::as_bytes(one).data(), other.data(), one.size_bytes()) == 0);
}

}  // namespace xdna_gemm::fuzz
