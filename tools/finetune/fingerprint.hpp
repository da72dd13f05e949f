// Short names for contents, which tell files apart but resist no forger. They are stored, so they must not
// change.
#pragma once

#include <algorithm>
#include <cstring>
#include <span>
#include <string>

#include "common.hpp"
#include "random.hpp"

namespace finetune {

inline std::string fingerprint_of_tokens(std::span<const Token> tokens) {
  std::uint64_t hash = tokens.size();
  for (const Token token : tokens) hash = scramble(hash + token);
  return fmt::format("{:016x}", hash);
}

// No term waits for the one before it, so this runs at the speed of memory.
inline std::string fingerprint(std::span<const std::byte> bytes) {
  std::uint64_t hash = bytes.size();
  Random places(0);
  for (std::size_t at = 0; at < bytes.size(); at += sizeof hash) {
    std::uint64_t word = 0;
    std::memcpy(&word, &bytes[at], std::min(sizeof word, bytes.size() - at));
    hash += scramble(word + places.next());
  }
  return fmt::format("{:016x}", hash);
}

inline std::string fingerprint(std::string_view text) { return fingerprint(std::as_bytes(std::span(text))); }

}  // namespace finetune
