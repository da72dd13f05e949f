// Byte-pair merging. A word is a linked list and its candidate merges are a heap, so n bytes take n log n
// steps.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <queue>
#include <unordered_map>
#include <vector>

#include "text/vocabulary.hpp"

namespace finetune {

class MergeTable {
 public:
  struct Rule {
    std::int32_t rank;
    Token merged;
  };

  explicit MergeTable(const std::vector<Merge>& merges);
  const Rule* find(Token left, Token right) const;

 private:
  std::unordered_map<std::uint64_t, Rule> rules_;
};

// Keeps its buffers from word to word.
class Merger {
 public:
  explicit Merger(const MergeTable& table) : table_(table) {}

  // Takes a word's symbols, and then appends what they merge into.
  void add(Token symbol);
  void finish(std::vector<Token>& tokens);

 private:
  static constexpr std::int32_t none = -1;

  struct Symbol {
    Token token;
    std::int32_t previous;
    std::int32_t next;
    MergeTable::Rule with_next;
  };

  // The lowest rank goes first, and of equal ranks the leftmost.
  struct Candidate {
    std::int32_t rank;
    std::int32_t position;
    auto operator<=>(const Candidate&) const = default;
  };

  void consider(std::int32_t position);

  const MergeTable& table_;
  std::vector<Symbol> symbols_;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates_;
};

}  // namespace finetune
