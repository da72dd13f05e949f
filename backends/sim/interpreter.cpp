#include "backends/sim/interpreter.hpp"

#include <map>
#include <optional>
#include <utility>

#include "backends/sim/fault.hpp"
#include "backends/sim/memory_tile.hpp"
#include "backends/sim/shims.hpp"

namespace xdna_gemm::sim {
namespace {

// The stacks of C that a memory tile holds while its shim has no task to take them.
constexpr Index memory_tile_buffers = 2;

// The tiles that a whole stream brings to each core and takes from it.
struct Deliveries {
  Index input_tiles = 0;  // of A, and as many of B
  Index c_tiles = 0;
};

// Looks ahead, so that wrong parameters are blamed as such, and not as the hang that they would cause. There
// is no answer if the channels disagree among themselves, which ends in a fault of its own.
std::optional<Deliveries> count_deliveries(std::span<const Op> ops, const Array& array) {
  std::map<std::pair<int, int>, DescriptorWords> descriptors;
  std::map<ShimChannel, Index> words;
  for (const Op& op : ops) {
    for_each_write(op, [&](const Write& write) {
      const Register& target = write.target;
      if (target.kind == Register::Kind::descriptor) {
        write.apply_to(
            descriptors[{target.tile.column, target.id}].at(static_cast<std::size_t>(target.word)));
      } else if (target.kind == Register::Kind::queue) {
        const Task task = decode_task(write.value);
        words[target.channel] +=
            task.repeats * decode_descriptor(descriptors[{target.tile.column, task.descriptor}]).length;
      }
    });
  }
  PerOperand<Index> stacks;
  for (const Operand operand : all_operands) {
    // Slots may send B many times, so their shims say nothing.
    if (operand == Operand::b && !array.pools.empty()) {
      stacks[operand] = stacks[Operand::a];
      continue;
    }
    const Index stack = array.stack_words(operand);
    stacks[operand] = words[array.placement.channel(operand, 0)] / stack;
    for (const ShimChannel& channel : array.placement.channels(operand)) {
      if (words[channel] != stacks[operand] * stack) return std::nullopt;
    }
  }
  if (stacks[Operand::a] != stacks[Operand::b]) return std::nullopt;
  return Deliveries{stacks[Operand::a], stacks[Operand::c]};
}

// The broadcasts tie all cores together, so the array advances a round at a time, when a wait needs it to.
class Interpreter {
 public:
  Interpreter(Array& array, PerOperand<Index> buffer_words, std::optional<Deliveries> deliveries)
      : array_(array), shims_(array, buffer_words), deliveries_(deliveries) {
    for (std::size_t i = 0; i < array.pools.size(); ++i)
      memory_tiles_.emplace_back(array.placement.slots[i], array.design, array.pools[i].locks);
  }

  Work run(std::span<const Op> ops) {
    for (const Op& op : ops) {
      ++op_;
      execute(op);
    }
    check_nothing_is_left();
    Work work{.rounds = rounds_, .k_tiles = k_tiles_};
    for (Channel& channel : shims_.channels()) work.flows[channel.operand].push_back(std::move(channel.flow));
    for (std::size_t i = 0; i < memory_tiles_.size(); ++i) {
      work.relays.push_back(memory_tiles_[i].finish());
      array_.pools[i].locks = memory_tiles_[i].locks();
    }
    return work;
  }

 private:
  void execute(const Op& op) {
    if (const auto* patch = std::get_if<PatchOp>(&op)) return shims_.patch(op_, *patch);
    if (const auto* wait = std::get_if<WaitOp>(&op)) return await_tokens(*wait);
    if (const auto* other = std::get_if<OtherOp>(&op)) {
      if (const auto poll = as_queue_poll(*other)) return await_room(*poll);
      raise_fault({FaultKind::unsupported_op, op_}, "a GEMM has no use for this op: {}", to_string(op));
    }
    for_each_write(op, [&](const Write& write) {
      if (write.target.tile.row == 0 && write.target.kind != Register::Kind::unknown) {
        shims_.write(op_, write);
      } else if (!write_to_memory_tile(write) && !write_to_core(write)) {
        const TileAddress& tile = write.target.tile;
        raise_fault({FaultKind::unsupported_op, op_, tile.column, tile.row},
                    "the xclbin expects no such write to {}; was the stream made for another placement?",
                    to_string(write.target));
      }
    });
  }

  // Returns false unless the tile has slots.
  bool write_to_memory_tile(const Write& write) {
    const auto tile = std::ranges::find(memory_tiles_, write.target.tile.column, &MemoryTile::column);
    if (write.target.tile.row != memory_tile_row || tile == memory_tiles_.end()) return false;
    tile->write(op_, write);
    return true;
  }

  // Returns false unless it is a plain write to a core's parameter or to its barrier's lock.
  bool write_to_core(const Write& write) {
    const Register& target = write.target;
    const std::size_t count = array_.placement.cores.size();
    std::size_t index = 0;
    const TileAddress tile{target.tile.column, target.tile.row};
    while (index < count && core_tile(index, array_.design, array_.placement) != tile) ++index;
    if (index == count || !write.whole()) return false;
    const CorePlacement& place = array_.placement.cores[index];
    Core& core = array_.cores[index];

    if (target.kind == Register::Kind::core_lock && target.id == place.lock) {
      core.set_lock(write.value);
      if (write.value == barrier_open) check_parameters(core);
      return true;
    }
    const std::uint32_t byte = target.tile.offset - place.parameter_address;
    if (target.kind != Register::Kind::core_memory || byte >= parameter_words * word_bytes) return false;
    core.set_parameter(byte / word_bytes, write.value);
    if (core.rearms() && core.running() && core.parameters() != core.stored_parameters()) {
      raise_fault(at(core, FaultKind::parameter_mismatch),
                  "a parameter changes after the core's lock was set, so the core may read either value");
    }
    return true;
  }

  void check_parameters(const Core& core) const {
    if (!deliveries_) return;
    const auto [k_tiles, c_tiles] = core.parameters();
    const auto [inputs, outputs] = *deliveries_;
    const bool depth_agrees =
        outputs == 0 ? inputs == 0 : inputs % outputs == 0 && inputs / outputs == k_tiles;
    // A core that does not re-arm goes straight on to more tiles, so its count of them does not matter.
    if (depth_agrees && (c_tiles == outputs || !core.rearms())) return;
    raise_fault(at(core, FaultKind::parameter_mismatch),
                "the core makes {} tiles of C from {} tiles of A and B each, but the transfers bring it {} "
                "in all and take {}{}",
                c_tiles, k_tiles, inputs, outputs,
                core.parameters() == core.stored_parameters()
                    ? ""
                    : "; it kept its old parameters, as in a design that does not re-arm its barrier");
  }

  void await_tokens(const WaitOp& wait) {
    if (wait.row != 0 || wait.rows != 1) {
      raise_fault({FaultKind::endless_wait, op_, wait.column, wait.row}, "only shims raise tokens");
    }
    for (int column = wait.column; column < wait.column + wait.columns; ++column) {
      await_token({column, wait.direction, wait.channel});
    }
  }

  void await_token(const ShimChannel& id) {
    const Fault endless{FaultKind::endless_wait, op_, id.column};
    Channel* const channel = shims_.find(id);
    if (channel == nullptr || channel->tokens.empty()) {
      raise_fault(endless, "no task on {} has a token to raise", to_string(id));
    }
    const QueuedTask task = channel->tokens.front();
    channel->tokens.pop_front();
    if (task.token_id != array_.placement.token_id) {
      raise_fault(endless, "{} raises its token with id {}, but the xclbin routes id {}", to_string(id),
                  task.token_id, array_.placement.token_id);
    }
    run_until(*channel, task.end_word);
  }

  void await_room(const QueuePoll& poll) {
    Channel* const channel = shims_.find(poll.channel);
    if (channel == nullptr) return;  // an unused channel's queue is empty
    while (std::ssize(channel->queue) > poll.most_unfinished())
      run_until(*channel, channel->queue.front().end_word);
  }

  void run_until(Channel& channel, Index moved_words) {
    while (words_moved(channel) < moved_words) run_round();
    channel.retire(moved_words);
    if (channel.operand == Operand::c) retire_inputs(channel.stream, moved_words);
  }

  // The most that the shim can have moved by now.
  Index words_moved(const Channel& channel) {
    MemoryTile* const tile = slots_of(channel);
    if (tile == nullptr) return words_after(rounds_, channel);
    tile->supply(op_, words_after(rounds_, channel), channel.flow.length());
    return tile->possible_fill_words();
  }

  // C that has left a column proves that its cores had their inputs: every stream of A, but only the column's
  // own stream of B, since other columns may lag.
  void retire_inputs(int column, Index c_words) {
    const Index rounds = ceil_div(c_words, array_.stack_words(Operand::c));
    for (Channel& input : shims_.channels()) {
      if (input.operand == Operand::c || (input.operand == Operand::b && input.stream != column)) continue;
      MemoryTile* const tile = slots_of(input);
      if (tile != nullptr) tile->prove(op_, words_after(rounds, input), input.flow.length());
      input.retire(tile != nullptr ? tile->proven_fill_words() : words_after(rounds, input));
    }
  }

  void run_round() {
    for (const Core& core : array_.cores) {
      if (!core.running()) {
        raise_fault(at(core, FaultKind::endless_wait),
                    "the core is at its barrier, with its lock unset or no tiles to make");
      }
      check_parameters(core);
    }
    // Cores that differ from this, now or later, cannot all agree with the transfers.
    if (rounds_ == 0) k_tiles_ = array_.cores.front().parameters().k_tiles;
    ++rounds_;
    for (const Channel& channel : shims_.channels()) {
      const Index slack = channel.operand == Operand::c ? memory_tile_buffers + array_.design.c_buffers : 0;
      const Index needed = words_after(rounds_ - slack, channel);
      if (MemoryTile* const tile = slots_of(channel)) {
        tile->supply(op_, needed, channel.flow.length());
        continue;
      }
      if (needed <= channel.flow.length()) continue;
      raise_fault({FaultKind::endless_wait, op_, channel.id.column},
                  "the cores stall until {} has moved {} words of {}, but its tasks move only {}",
                  to_string(channel.id), needed, to_string(channel.operand), channel.flow.length());
    }
    for (Core& core : array_.cores) core.finish_tile();
  }

  void check_nothing_is_left() {
    for (const Channel& channel : shims_.channels()) {
      const auto& unfinished = channel.queue.empty() ? channel.tokens : channel.queue;
      if (!unfinished.empty()) {
        raise_fault({FaultKind::data_left_over, unfinished.front().op, channel.id.column},
                    "the stream ends with this task of {} unproven, or its token unawaited, on {}",
                    to_string(channel.operand), to_string(channel.id));
      }
      if (channel.operand != Operand::c) continue;
      if (const Index stranded = words_after(rounds_, channel) - channel.flow.length(); stranded > 0) {
        raise_fault({FaultKind::data_left_over, op_, channel.id.column},
                    "the stream ends with {} words of C that no task on {} takes", stranded,
                    to_string(channel.id));
      }
    }
    for (const Core& core : array_.cores) {
      if (core.rearms() && core.running()) {
        raise_fault(at(core, FaultKind::parameter_mismatch),
                    "the stream ends while the core has {} tiles of C to make", core.tiles_left());
      }
    }
  }

  MemoryTile* slots_of(const Channel& channel) {
    const bool has_slots = channel.operand == Operand::b && !memory_tiles_.empty();
    return has_slots ? &memory_tiles_[static_cast<std::size_t>(channel.stream)] : nullptr;
  }

  // Those that the cores take, or make.
  Index words_after(Index rounds, const Channel& channel) const {
    return rounds * (channel.operand == Operand::c ? 1 : k_tiles_) * array_.stack_words(channel.operand);
  }

  Fault at(const Core& core, FaultKind kind) const {
    const TileAddress tile =
        core_tile(static_cast<std::size_t>(&core - array_.cores.data()), array_.design, array_.placement);
    return {kind, op_, tile.column, tile.row};
  }

  Array& array_;
  Shims shims_;
  std::vector<MemoryTile> memory_tiles_;  // one for each stream of B, or none
  std::optional<Deliveries> deliveries_;
  Index op_ = -1;
  Index rounds_ = 0;
  Index k_tiles_ = 0;
};

}  // namespace

Work interpret(std::span<const Op> ops, Array& array, PerOperand<Index> buffer_words) {
  return Interpreter(array, buffer_words, count_deliveries(ops, array)).run(ops);
}

}  // namespace xdna_gemm::sim
