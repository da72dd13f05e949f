#include "backends/sim/memory_tile.hpp"

#include <algorithm>

#include "backends/sim/fault.hpp"

namespace xdna_gemm::sim {
namespace {

// Eight times what a launch needs. It bounds the work and memory that a damaged stream can ask for.
constexpr int max_tasks_per_run = 64;

bool lists(const auto& ids, int id) { return std::ranges::count(ids, id) != 0; }

}  // namespace

MemoryTile::MemoryTile(const SlotPlacement& place, const Design& design, const LockValues& locks)
    : place_(place),
      limits_(design.device.memory_tile),
      pool_words_{place.pool_address / word_bytes,
                  (place.pool_address + rules_of(design).pool_bytes) / word_bytes} {
  for (int lock = 0; lock < memory_tile_locks; ++lock) player_.set_lock(lock, locks.at(lock));
}

void MemoryTile::write(Index op, const Write& write) {
  const Register& target = write.target;
  if (target.kind == Register::Kind::memory_descriptor) return write_descriptor(op, write);
  if (write.whole() && target.kind == Register::Kind::memory_lock) return write_lock(op, write);
  if (write.whole() && target.kind == Register::Kind::memory_queue)
    return enqueue(op, target.memory_channel, decode_memory_task(write.value));
  raise_fault(at(FaultKind::unsupported_op, op), "the xclbin expects no such write to {}", to_string(target));
}

template <class Matches>
std::optional<Index> MemoryTile::op_of_unfinished(Matches matches) const {
  for (const SlotTiming::Side* side : {&player_.proven().fill, &player_.proven().drain}) {
    const auto task = std::ranges::find_if(side->queue, matches);
    if (task != side->queue.end()) return task->op;
  }
  return std::nullopt;
}

bool MemoryTile::owns_lock(int lock) const {
  return lists(place_.fill.locks, lock) || lists(place_.drain.locks, lock);
}

// What the placement does not give to the slots may be a FIFO's, which runs for as long as it is loaded.
void MemoryTile::write_descriptor(Index op, const Write& write) {
  const int id = write.target.id;
  if (!lists(place_.fill.descriptors, id) && !lists(place_.drain.descriptors, id)) {
    raise_fault(at(FaultKind::descriptor_in_use, op),
                "descriptor {} is not one of the slots', so the write may break a FIFO of A or C", id);
  }
  if (const auto user = op_of_unfinished([&](const QueuedChain& task) { return lists(task.ids, id); })) {
    raise_fault(at(FaultKind::descriptor_in_use, op),
                "descriptor {} may still be running the task that op {} queued; await a token first", id,
                *user);
  }
  write.apply_to(descriptors_[id].at(static_cast<std::size_t>(write.target.word)));
}

void MemoryTile::write_lock(Index op, const Write& write) {
  const int lock = write.target.id;
  if (!owns_lock(lock)) {
    raise_fault(at(FaultKind::unsupported_op, op),
                "lock {} is not one of the slots', so the write may break a FIFO of A or C", lock);
  }
  if (std::cmp_greater(write.value, limits_.max_lock_value)) {
    raise_fault(at(FaultKind::lock_overflow, op), "lock {} is set to {}, and holds at most {}", lock,
                write.value, limits_.max_lock_value);
  }
  if (const auto user = op_of_unfinished([&](const QueuedChain& task) { return task.uses_lock(lock); })) {
    raise_fault(at(FaultKind::slot_race, op),
                "lock {} is set while the task that op {} queued may be using it; set it first", lock, *user);
  }
  player_.set_lock(lock, static_cast<int>(write.value));
}

void MemoryTile::enqueue(Index op, const MemoryChannel& channel, const Task& task) {
  const Fault unsupported = at(FaultKind::unsupported_op, op);
  const SlotChannel& own = channel.fills ? place_.fill : place_.drain;
  if (channel.index != own.index)
    raise_fault(unsupported, "the xclbin does not route B through {}", to_string(channel));
  if (task.token) raise_fault(unsupported, "the xclbin routes no token from {}", to_string(channel));
  const auto& queue = (channel.fills ? player_.proven().fill : player_.proven().drain).queue;
  if (std::ssize(queue) == limits_.max_queued_tasks) {
    raise_fault(at(FaultKind::queue_overflow, op),
                "{} may still hold {} tasks, the oldest from op {}, and has room for no more",
                to_string(channel), queue.size(), queue.front().op);
  }
  if (++tasks_ > max_tasks_per_run) {
    raise_fault(at(FaultKind::too_much_traffic, op),
                "the memory tile gets over {} tasks in one run; split the launch", max_tasks_per_run);
  }
  QueuedChain chain{op, task.repeats};
  for (std::optional<int> id = task.descriptor; id; id = chain.links.back().next) {
    if (lists(chain.ids, *id)) {
      raise_fault(at(FaultKind::data_left_over, op),
                  "the chain comes back to descriptor {}, so its task never ends", *id);
    }
    chain.ids.push_back(*id);
    chain.links.push_back(checked_link(op, own, *id));
  }
  player_.queue(channel.fills, chain);
}

MemoryDescriptor MemoryTile::checked_link(Index op, const SlotChannel& channel, int id) {
  const Fault unsupported = at(FaultKind::unsupported_op, op);
  if (!lists(channel.descriptors, id))
    raise_fault(unsupported, "descriptor {} is not one of this channel's", id);
  const MemoryDescriptor link = decode_memory_descriptor(descriptors_[id]);
  if (!link.valid || link.length == 0)
    raise_fault(unsupported, "descriptor {} is queued but is empty, or is not marked valid", id);
  if (link.has_extras)
    raise_fault(unsupported, "descriptor {} uses loops, padding, packets or an unusual lock", id);
  for (const std::optional<LockUse>& use : {link.acquire, link.release}) {
    if (use && !owns_lock(use->lock))
      raise_fault(unsupported, "descriptor {} uses lock {}, which is not one of the slots'", id, use->lock);
  }
  const Index end = link.address_words + link.length;
  if (link.address_words < pool_words_.begin || end > pool_words_.end) {
    raise_fault(at(FaultKind::out_of_bounds, op),
                "descriptor {} covers bytes {} to {} of the memory tile, and the pool only {} to {}", id,
                link.address_words * word_bytes, end * word_bytes, pool_words_.begin * word_bytes,
                pool_words_.end * word_bytes);
  }
  return link;
}

void MemoryTile::supply(Index op, Index words, Index arrived_words) {
  raise(op, player_.supply(words, arrived_words));
}

void MemoryTile::prove(Index op, Index words, Index arrived_words) {
  raise(op, player_.prove(words, arrived_words));
}

void MemoryTile::raise(Index op, const std::optional<SlotTrouble>& trouble) const {
  if (!trouble) return;
  using enum SlotTrouble::Kind;
  const Fault fault = trouble->kind == stall  ? at(FaultKind::endless_wait, op)
                      : trouble->kind == race ? at(FaultKind::slot_race, trouble->op.value_or(op))
                                              : at(FaultKind::lock_overflow, trouble->op.value_or(op));
  throw DeviceFault(fault, trouble->message);
}

Relay MemoryTile::finish() const {
  if (const auto op = op_of_unfinished([](const QueuedChain& /*any*/) { return true; })) {
    raise_fault(at(FaultKind::data_left_over, *op),
                "the stream ends with this task of the memory tile unfinished, so it runs on into the next");
  }
  return {player_.proven().drained, player_.proven().written()};
}

}  // namespace xdna_gemm::sim
