#include "text/merger.hpp"

namespace finetune {
namespace {

std::uint64_t key(Token left, Token right) {
  return static_cast<std::uint64_t>(left) << 32 | static_cast<std::uint32_t>(right);
}

}  // namespace

MergeTable::MergeTable(const std::vector<Merge>& merges) {
  rules_.reserve(2 * merges.size());
  std::int32_t rank = 0;
  for (const Merge& merge : merges) rules_[key(merge.left, merge.right)] = {rank++, merge.merged};
}

const MergeTable::Rule* MergeTable::find(Token left, Token right) const {
  const auto found = rules_.find(key(left, right));
  return found == rules_.end() ? nullptr : &found->second;
}

void Merger::consider(std::int32_t position) {
  Symbol& symbol = symbols_[position];
  const MergeTable::Rule* rule =
      symbol.next == none ? nullptr : table_.find(symbol.token, symbols_[symbol.next].token);
  symbol.with_next = rule ? *rule : MergeTable::Rule{none, none};
  if (rule) candidates_.push({rule->rank, position});
}

void Merger::add(Token symbol) {
  const auto position = static_cast<std::int32_t>(symbols_.size());
  if (symbol != no_token)
    symbols_.push_back({.token = symbol, .previous = position - 1, .next = position + 1});
}

void Merger::finish(std::vector<Token>& tokens) {
  if (symbols_.empty()) return;
  const auto length = static_cast<std::int32_t>(symbols_.size());
  symbols_.back().next = none;
  for (std::int32_t i = 0; i < length; ++i) consider(i);

  while (!candidates_.empty()) {
    const auto [rank, position] = candidates_.top();
    candidates_.pop();
    Symbol& left = symbols_[position];
    if (left.with_next.rank != rank) continue;  // one of the pair has been merged since

    Symbol& right = symbols_[left.next];
    right.with_next.rank = none;
    left.token = left.with_next.merged;
    left.next = right.next;
    if (left.next != none) symbols_[left.next].previous = position;
    if (left.previous != none) consider(left.previous);
    consider(position);
  }
  for (std::int32_t i = 0; i != none; i = symbols_[i].next) tokens.push_back(symbols_[i].token);
  symbols_.clear();
}

}  // namespace finetune
