#include "src/stream/slot_player.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

namespace xdna_gemm {
namespace {

constexpr Index no_limit = std::numeric_limits<Index>::max();

// Why a channel cannot go on, if it does not lack words.
std::optional<std::string> hold_up(std::string_view name, const SlotTiming::Side& side,
                                   const LockValues& values) {
  if (side.queue.empty()) return fmt::format("the {} have no task left", name);
  const std::optional<LockUse>& wanted = side.next().acquire;
  if (!wanted || values.at(wanted->lock) >= wanted->count) return std::nullopt;
  return fmt::format("the {} wait for lock {} to go from {} to {}", name, wanted->lock,
                     values.at(wanted->lock), wanted->count);
}

SlotTrouble stall_of(const SlotTiming& timing, Index words, Index arrived_words) {
  const bool has_task = !timing.drain.queue.empty();
  std::string cause = hold_up("drains", timing.drain, timing.locks).value_or("");
  if (has_task) {
    cause += ", and " + hold_up("fills", timing.fill, timing.locks)
                            .value_or(fmt::format("the fills need over the {} words sent", arrived_words));
  }
  return {SlotTrouble::Kind::stall, has_task ? std::optional(timing.drain.queue.front().op) : std::nullopt,
          fmt::format("only {} of {} words are drained: {}", timing.drain.words, words, cause)};
}

}  // namespace

bool QueuedChain::uses_lock(int lock) const {
  return std::ranges::any_of(links, [&](const MemoryDescriptor& link) {
    return (link.acquire && link.acquire->lock == lock) || (link.release && link.release->lock == lock);
  });
}

const MemoryDescriptor& SlotTiming::Side::next() const {
  const std::vector<MemoryDescriptor>& links = queue.front().links;
  return links[static_cast<std::size_t>(steps) % links.size()];
}

// The piece has the descriptor's address, and comes from its place in the channel's sequence.
std::optional<SlotPiece> SlotTiming::advance(Side& side, Index most_words) {
  if (side.queue.empty() || overflow) return std::nullopt;
  const QueuedChain& task = side.queue.front();
  const MemoryDescriptor& link = side.next();
  if (side.words + link.length > most_words) return std::nullopt;
  if (const auto& use = link.acquire) {
    if (locks.at(use->lock) < use->count) return std::nullopt;
    locks.at(use->lock) -= use->count;
  }
  constexpr int most = MemoryTileLimits{}.max_lock_value;
  if (link.release) locks.at(link.release->lock) += link.release->count;
  if (const auto& use = link.release; use && locks.at(use->lock) > most) {
    overflow = {
        SlotTrouble::Kind::lock_overflow, task.op,
        fmt::format("lock {} can reach {}, and holds at most {}", use->lock, locks.at(use->lock), most)};
  }
  const SlotPiece moved{.at = link.address_words, .length = link.length, .from = side.words};
  side.words += link.length;
  if (++side.steps == task.repeats * std::ssize(task.links)) {
    side.steps = 0;
    side.queue.pop_front();
  }
  return moved;
}

// The longest that starts there.
SlotPiece SlotTiming::piece_from(Index address) const {
  const auto after = contents_.upper_bound(address);
  if (after != contents_.begin()) {
    const SlotPiece& held = std::prev(after)->second;
    if (const Index skipped = address - held.at; skipped < held.length)
      return {.at = address, .length = held.length - skipped, .from = held.from + skipped};
  }
  return {address, after == contents_.end() ? no_limit : after->first - address, true, address};
}

bool SlotTiming::step_fill(Index most_words) {
  const std::optional<SlotPiece> moved = advance(fill, most_words);
  if (!moved) return false;
  const Index end = moved->at + moved->length;
  if (const SlotPiece rest = piece_from(end); !rest.stale) contents_[end] = rest;
  const auto after = contents_.erase(contents_.lower_bound(moved->at), contents_.lower_bound(end));
  if (after != contents_.begin()) {
    SlotPiece& before = std::prev(after)->second;
    before.length = std::min(before.length, moved->at - before.at);
  }
  contents_[moved->at] = *moved;
  return true;
}

bool SlotTiming::step_drain(Index most_words) {
  const std::optional<SlotPiece> moved = advance(drain, most_words);
  if (!moved) return false;
  for (Index done = 0; done < moved->length; done += drained.back().length) {
    const SlotPiece held = piece_from(moved->at + done);
    drained.push_back(
        {moved->from + done, std::min(held.length, moved->length - done), held.stale, held.from});
  }
  return true;
}

std::vector<SlotPiece> SlotTiming::written() const {
  std::vector<SlotPiece> pieces;
  pieces.reserve(contents_.size());
  for (const auto& [address, piece] : contents_) pieces.push_back(piece);
  return pieces;
}

void SlotPlayer::queue(bool fills, const QueuedChain& chain) {
  for (SlotTiming* timing : {&early_, &late_}) (fills ? timing->fill : timing->drain).queue.push_back(chain);
}

std::optional<SlotTrouble> SlotPlayer::supply(Index words, Index arrived_words) {
  while (early_.step_fill(arrived_words) || (early_.drain.words < words && early_.step_drain(no_limit))) {
  }
  if (early_.overflow || early_.drain.words >= words) return early_.overflow;
  return stall_of(early_, words, arrived_words);
}

std::optional<SlotTrouble> SlotPlayer::prove(Index words, Index arrived_words) {
  while (!late_.drain.queue.empty() && late_.drain.words + late_.drain.next().length <= words) {
    const Index op = late_.drain.queue.front().op;
    const Index address = late_.drain.next().address_words;
    const auto checked = std::ssize(late_.drained);
    while (!late_.step_drain(words)) {
      if (!late_.step_fill(arrived_words))
        return late_.overflow ? late_.overflow : stall_of(late_, words, arrived_words);
    }
    const auto [late, early] = std::mismatch(late_.drained.begin() + checked, late_.drained.end(),
                                             early_.drained.begin() + checked, early_.drained.end());
    if (late == late_.drained.end()) continue;
    return SlotTrouble{
        SlotTrouble::Kind::race, op,
        fmt::format("the locks do not order the drain of the slot at byte {} with its fills, so "
                    "it may be stale or already overwritten",
                    address * word_bytes)};
  }
  return late_.overflow;
}

}  // namespace xdna_gemm
