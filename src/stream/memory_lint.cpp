#include "src/stream/memory_lint.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace xdna_gemm {
namespace {

constexpr MemoryTileLimits memory_limits;

// A descriptor may reach either neighbour's memory, but no buffer spans two.
bool spans_two_memories(const MemoryDescriptor& link) {
  constexpr Index words = Device{}.memory_tile_bytes / word_bytes;
  return link.address_words >= 2 * words || (link.address_words + words) % words + link.length > words;
}

}  // namespace

bool MemoryLint::write(std::size_t op, const Write& write) {
  const Register& target = write.target;
  Tile& tile = tiles_[target.tile.column];
  if (target.kind == Register::Kind::memory_descriptor) {
    write_descriptor(op, tile, write);
    return true;
  }
  if (write.whole() && target.kind == Register::Kind::memory_queue) {
    const Task task = decode_memory_task(write.value);
    enqueue(op, tile, target.memory_channel, task);
    return encode_memory_task(task) == write.value;
  }
  if (write.whole() && target.kind == Register::Kind::memory_lock) {
    write_lock(op, tile, write);
  } else {
    tile.playable = false;
  }
  return false;
}

void MemoryLint::write_descriptor(std::size_t op, Tile& tile, const Write& write) {
  const Register& target = write.target;
  Stored& stored = tile.descriptors[target.id];
  if (const auto use = std::exchange(stored.last_use, std::nullopt); use && !ledger_.finished(use->task)) {
    report_(
        {LintRule::descriptor_in_use, op,
         fmt::format("descriptor {} of memory tile {} is rewritten, and no wait has shown that the task of "
                     "op {} is done with it",
                     target.id, target.tile.column, use->op)});
  }
  const auto word = static_cast<std::size_t>(target.word);
  write.apply_to(stored.words[word]);
  if (write.whole()) stored.written.set(word);
}

void MemoryLint::write_lock(std::size_t op, Tile& tile, const Write& write) {
  const Register& target = write.target;
  const auto use = tile.last_lock_uses.find(target.id);
  const bool was_used = use != tile.last_lock_uses.end();
  if (was_used && !ledger_.finished(use->second.task)) {
    report_({LintRule::slot_race, op,
             fmt::format("{} is set, and no wait has shown that the task of op {} is done with it",
                         to_string(target), use->second.op)});
  }
  const bool fits = std::cmp_less_equal(write.value, memory_limits.max_lock_value);
  if (!fits) {
    report_({LintRule::lock_overflow, op,
             fmt::format("{} is set to {}, and holds at most {}", to_string(target), write.value,
                         memory_limits.max_lock_value)});
  }
  tile.playable = tile.playable && fits && !was_used;
  tile.lock_values[target.id] = static_cast<int>(write.value);
}

void MemoryLint::enqueue(std::size_t op, Tile& tile, const MemoryChannel& channel, const Task& task) {
  const Use use{ledger_.add(channel, task.token), op};
  if (const Index held = ledger_.unfinished(channel); held == memory_limits.max_queued_tasks + 1) {
    report_({LintRule::queue_overflow, op,
             fmt::format("{} may hold {} tasks, and has room for {}: a dropped task hangs the run",
                         to_string(channel), held, memory_limits.max_queued_tasks)});
  }
  QueuedChain chain{static_cast<Index>(op), task.repeats};
  // A chain may be a ring, so it is followed only until it meets itself.
  std::optional<int> id = task.descriptor;
  for (; id && std::ranges::count(chain.ids, *id) == 0; id = chain.links.back().next) {
    Stored& stored = tile.descriptors[*id];
    const MemoryDescriptor link = decode_memory_descriptor(stored.words);
    stored.last_use = use;
    for (const std::optional<LockUse>& lock : {link.acquire, link.release}) {
      if (lock) tile.last_lock_uses[lock->lock] = use;
    }
    chain.ids.push_back(*id);
    chain.links.push_back(link);
    transfers_.push_back({op, channel, {*id, task.repeats, task.token && !link.next}, link});

    const std::string_view fault = !channel.reaches(*id)   ? "is out of this channel's reach"
                                   : !stored.written.all() ? "is queued before the stream has written it"
                                   : !link.valid           ? "is not marked valid"
                                   : link.length == 0      ? "has a length of 0"
                                   : !link.has_extras && spans_two_memories(link)
                                       ? "runs past the end of a memory"
                                       : "";
    if (!fault.empty()) {
      report_({LintRule::bad_descriptor, op,
               fmt::format("descriptor {} of {} {}", *id, to_string(channel), fault)});
    }
    tile.playable = tile.playable && fault.empty() && !link.has_extras;
  }
  std::vector<QueuedChain>& tasks = tile.tasks[channel];
  tile.playable = tile.playable && !id && std::ssize(tasks) < memory_limits.max_queued_tasks;
  if (tile.playable) tasks.push_back(std::move(chain));
}

void MemoryLint::play_locks() const {
  const int columns = std::ranges::max(devices(), {}, &Device::columns).columns;
  for (const auto& [column, tile] : tiles_) {
    if (column < columns && tile.playable && !tile.lock_values.empty()) play_locks(column, tile);
  }
}

// Only a fill and a drain that keep their locks to themselves can be judged without the xclbin.
void MemoryLint::play_locks(int column, const Tile& tile) const {
  if (tile.tasks.size() != 2 || tile.tasks.begin()->first.fills == tile.tasks.rbegin()->first.fills) return;
  SlotPlayer player;
  for (const auto& [lock, value] : tile.lock_values) player.set_lock(lock, value);
  std::set<int> acquired;
  std::set<int> released;
  std::map<bool, Index> words;  // by whether they are filled
  for (const auto& [channel, tasks] : tile.tasks) {
    for (const QueuedChain& task : tasks) {
      player.queue(channel.fills, task);
      for (const MemoryDescriptor& link : task.links) {
        words[channel.fills] += task.repeats * link.length;
        if (link.acquire) acquired.insert(link.acquire->lock);
        if (link.release) released.insert(link.release->lock);
      }
    }
  }
  if (acquired.empty() || !std::ranges::includes(released, acquired)) return;

  std::optional<SlotTrouble> trouble = player.supply(words[false], words[true]);
  if (!trouble) trouble = player.prove(words[false], words[true]);
  if (const auto& fills = player.possible().fill.queue; !trouble && !fills.empty())
    trouble = {SlotTrouble::Kind::stall, fills.front().op, "this fill waits for a lock after the last drain"};
  if (!trouble) return;
  using enum SlotTrouble::Kind;
  report_({trouble->kind == stall  ? LintRule::stalled_task
           : trouble->kind == race ? LintRule::slot_race
                                   : LintRule::lock_overflow,
           trouble->op, fmt::format("in memory tile {}, {}", column, trouble->message)});
}

}  // namespace xdna_gemm
