#include "backends/sim/shims.hpp"

#include <algorithm>

#include "backends/sim/fault.hpp"
#include "xdna_gemm/limits.hpp"

namespace xdna_gemm::sim {
namespace {

constexpr Index claim_bits = 64;

// Shims have no negative steps, so a walk's last word is its highest.
Index end_of(const Pattern& walk) {
  Index last = walk.offset;
  for (std::size_t loop = 0; loop < walk.sizes.size(); ++loop)
    last += (walk.sizes[loop] - 1) * walk.strides[loop];
  return last + 1;
}

}  // namespace

Shims::Shims(const Array& array, PerOperand<Index> buffer_words)
    : device_(array.design.device),
      buffer_words_(buffer_words),
      claimed_(static_cast<std::size_t>(ceil_div(buffer_words[Operand::c], claim_bits))) {
  for (const Operand operand : all_operands) {
    int stream = 0;
    for (const ShimChannel& id : array.placement.channels(operand)) {
      channels_.push_back({.id = id, .operand = operand, .stream = stream++});
    }
  }
}

Channel* Shims::find(const ShimChannel& id) {
  const auto found = std::ranges::find(channels_, id, &Channel::id);
  return found == channels_.end() ? nullptr : &*found;
}

void Shims::write(Index op, const Write& write) {
  const Register& target = write.target;
  if (target.kind == Register::Kind::descriptor) {
    Slot& slot = slot_to_change(op, target);
    write.apply_to(slot.words.at(static_cast<std::size_t>(target.word)));
    if (target.word == descriptor_address_word) slot.patch.reset();
    return;
  }
  const Fault unsupported{FaultKind::unsupported_op, op, target.tile.column};
  Channel* const channel = find(target.channel);
  if (channel == nullptr) {
    raise_fault(unsupported, "the xclbin connects nothing to {}; was the stream made for another placement?",
                to_string(target.channel));
  }
  if (target.kind == Register::Kind::control) return write.apply_to(channel->control);
  if (target.kind == Register::Kind::status) raise_fault(unsupported, "a status register cannot be written");
  if (!write.whole()) raise_fault(unsupported, "a queue cannot take a masked write");
  enqueue(op, *channel, decode_task(write.value));
}

void Shims::patch(Index op, const PatchOp& patch) {
  const Register target = identify_register(patch.address);
  if (target.kind != Register::Kind::descriptor || target.word != descriptor_address_word) {
    raise_fault({FaultKind::unsupported_op, op, target.tile.column, target.tile.row},
                "a patch names {}, which is not a descriptor's address", to_string(target));
  }
  slot_to_change(op, target).patch = patch;
}

Shims::Slot& Shims::slot_to_change(Index op, const Register& target) {
  const int column = target.tile.column;
  if (column >= device_.columns) {
    raise_fault({FaultKind::unsupported_op, op, column}, "{} has only {} columns", device_.name,
                device_.columns);
  }
  for (const Channel& channel : channels_) {
    if (channel.id.column != column) continue;
    const auto user = std::ranges::find(channel.queue, target.id, &QueuedTask::descriptor);
    if (user == channel.queue.end()) continue;
    raise_fault({FaultKind::descriptor_in_use, op, column},
                "descriptor {} may still be running the task that op {} queued on {}; await a token first",
                target.id, user->op, to_string(channel.id));
  }
  return slots_[{column, target.id}];
}

void Shims::enqueue(Index op, Channel& channel, const Task& task) {
  if (std::ssize(channel.queue) == device_.shim.max_unfinished_tasks()) {
    raise_fault(
        {FaultKind::queue_overflow, op, channel.id.column},
        "{} may still hold {} tasks, the oldest from op {}, and has room for no more; await a token first",
        to_string(channel.id), channel.queue.size(), channel.queue.front().op);
  }
  const Pattern walk = walk_of(op, channel, task);
  traffic_words_ += walk_length(walk);
  if (traffic_words_ * word_bytes > max_launch_traffic_bytes) {
    raise_fault({FaultKind::too_much_traffic, op, channel.id.column},
                "the transfers so far move {} bytes, over the limit of {} for one run; split the launch",
                traffic_words_ * word_bytes, max_launch_traffic_bytes);
  }
  if (channel.operand == Operand::c) claim_output(op, channel, walk);
  channel.flow.append(walk);
  channel.queue.push_back({op, task.descriptor, channel.flow.length(), decode_token_id(channel.control)});
  if (task.token) channel.tokens.push_back(channel.queue.back());
}

// The task's walk over its buffer, in words.
Pattern Shims::walk_of(Index op, const Channel& channel, const Task& task) {
  const Fault unsupported{FaultKind::unsupported_op, op, channel.id.column};
  const Fault outside{FaultKind::out_of_bounds, op, channel.id.column};
  const int id = task.descriptor;
  const auto& [words, patch] = slots_[{channel.id.column, id}];
  const Descriptor descriptor = decode_descriptor(words);
  if (!descriptor.valid) raise_fault(unsupported, "descriptor {} is queued but is not marked valid", id);
  if (descriptor.next || descriptor.has_extras) {
    raise_fault(unsupported, "descriptor {} uses chaining, packets, locks or a starting iteration", id);
  }
  std::optional<Pattern> walk = word_pattern(descriptor, task.repeats);
  if (!walk) {
    raise_fault(unsupported,
                "descriptor {} is empty, stops partway through a loop, or outruns its iterations", id);
  }

  const std::string_view operand = to_string(channel.operand);
  if (!patch) raise_fault(outside, "no patch points descriptor {} into {}'s buffer", id, operand);
  if (patch->argument != static_cast<std::uint32_t>(channel.operand)) {
    raise_fault(outside, "descriptor {} points into argument {}, but {} carries {}", id, patch->argument,
                to_string(channel.id), operand);
  }
  if (patch->offset_bytes % word_bytes != 0) {
    raise_fault(unsupported, "descriptor {} starts at byte {}, within a word", id, patch->offset_bytes);
  }
  walk->offset = patch->offset_bytes / word_bytes;
  if (end_of(*walk) > buffer_words_[channel.operand]) {
    raise_fault(outside, "descriptor {} needs {} bytes of {}, whose buffer has {}", id,
                end_of(*walk) * word_bytes, operand, buffer_words_[channel.operand] * word_bytes);
  }
  return *walk;
}

// Nothing orders the writes of different shims, so a word written twice has no one value.
void Shims::claim_output(Index op, const Channel& channel, const Pattern& walk) {
  for_each_run(walk, {0, walk_length(walk)}, [&](Index place, Index length) {
    for (const Index end = place + length; place < end;) {
      const Index count = std::min(end - place, claim_bits - place % claim_bits);
      const std::uint64_t bits = ~std::uint64_t{0} >> (claim_bits - count) << place % claim_bits;
      std::uint64_t& claimed = claimed_[static_cast<std::size_t>(place / claim_bits)];
      if ((claimed & bits) != 0) {
        raise_fault({FaultKind::overlapping_writes, op, channel.id.column},
                    "some of elements {} to {} of C are written twice", place, place + count - 1);
      }
      claimed |= bits;
      place += count;
    }
  });
}

}  // namespace xdna_gemm::sim
