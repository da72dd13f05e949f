// What a pass takes in.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "common.hpp"

namespace finetune {

// As a target: the position adds nothing to the loss.
inline constexpr Token unscored = -1;

struct PassSize {
  Index tokens = 0;
  Index scored = 0;

  PassSize operator+(PassSize other) const { return {tokens + other.tokens, scored + other.scored}; }
  void grow_to(PassSize other) { *this = {std::max(tokens, other.tokens), std::max(scored, other.scored)}; }
};

// Sequences end to end, with no padding. None sees another.
struct Batch {
  std::vector<Token> inputs;
  std::vector<Token> targets;  // the token that follows each
  std::vector<Stretch> sequences;

  // `tokens` holds one more than the sequence's length: its last target.
  void add(std::span<const Token> tokens) {
    sequences.push_back({std::ssize(inputs), std::ssize(inputs) + std::ssize(tokens) - 1});
    inputs.insert(inputs.end(), tokens.begin(), tokens.end() - 1);
    targets.insert(targets.end(), tokens.begin() + 1, tokens.end());
  }

  Index scored_count() const { return std::ssize(targets) - std::ranges::count(targets, unscored); }
};

}  // namespace finetune
