// Messages quote files, whose bytes may be anything. They are made safe here, once, for terminals and Python.
#include "xdna_gemm/error.hpp"

#include <fmt/format.h>

#include "support/utf8.hpp"

namespace xdna_gemm {
namespace {

// A message starts with the file and ends with the fix, so its middle is what goes.
std::string shortened(const std::string& message) {
  constexpr std::size_t end_bytes = 1000;
  if (message.size() <= 2 * end_bytes) return message;
  return message.substr(0, end_bytes) + "..." + message.substr(message.size() - end_bytes);
}

std::string printable(const std::string& message) {
  std::string text;
  for (const char byte : replace_invalid_utf8(message)) {
    text += static_cast<unsigned char>(byte) < ' ' ? fmt::format("\\x{:02x}", byte) : std::string{byte};
  }
  return text;
}

}  // namespace

Error::Error(ErrorCode code, const std::string& message)
    : std::runtime_error(printable(shortened(message))), code_(code) {}

}  // namespace xdna_gemm
