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

// Of some bytes, however they are cut into parts. No term waits for the one before it, so this runs at the
// speed of memory.
class Fingerprint {
 public:
  Fingerprint& add(std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      const std::size_t filled = size_ % sizeof word_;
      if (filled == 0 && bytes.size() >= sizeof word_) {
        bytes = bytes.subspan(add_whole_words(bytes));
        continue;
      }
      const std::size_t count = std::min(sizeof word_ - filled, bytes.size());
      std::memcpy(std::as_writable_bytes(std::span(&word_, 1)).data() + filled, bytes.data(), count);
      if (filled + count == sizeof word_) sum_ += scramble(std::exchange(word_, 0) + places_.next());
      size_ += count;
      bytes = bytes.subspan(count);
    }
    return *this;
  }

  std::string text() const {
    const std::uint64_t rest = size_ % sizeof word_ > 0 ? scramble(word_ + Random(places_).next()) : 0;
    return fmt::format("{:016x}", size_ + sum_ + rest);
  }

 private:
  // Returns the count of bytes that they take.
  std::size_t add_whole_words(std::span<const std::byte> bytes) {
    const std::size_t whole = bytes.size() / sizeof word_ * sizeof word_;
    Random places = places_;  // in registers
    std::uint64_t sum = sum_;
    for (std::size_t at = 0; at < whole; at += sizeof word_) {
      std::uint64_t word = 0;
      std::memcpy(&word, bytes.data() + at, sizeof word);
      sum += scramble(word + places.next());
    }
    places_ = places;
    sum_ = sum;
    size_ += whole;
    return whole;
  }

  Random places_{0};
  std::uint64_t size_ = 0;
  std::uint64_t sum_ = 0;
  std::uint64_t word_ = 0;
};

inline std::string fingerprint(std::span<const std::byte> bytes) { return Fingerprint().add(bytes).text(); }

inline std::string fingerprint(std::string_view text) { return fingerprint(std::as_bytes(std::span(text))); }

}  // namespace finetune
