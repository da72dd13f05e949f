// Plays a stream's ops against the shims' registers, moving no data.
#include "xdna_gemm/lint.hpp"

#include <algorithm>
#include <bitset>
#include <utility>

#include "src/base/names.hpp"
#include "src/stream/memory_lint.hpp"
#include "src/stream/task_ledger.hpp"
#include "support/fail.hpp"

namespace xdna_gemm {
namespace {

constexpr EnumNames<LintRule, 11> rule_names{
    "rule",
    {"unknown_device", "outside_array", "bad_descriptor", "bad_buffer", "queue_overflow", "descriptor_in_use",
     "endless_wait", "unawaited_output", "lock_overflow", "stalled_task", "slot_race"}};

constexpr std::uint32_t all_bits = ~std::uint32_t{0};

const Device* device_of(const StreamHeader& header) {
  const auto found = std::ranges::find_if(
      devices(), [&](const Device& device) { return device.stream.generation == header.generation; });
  return found == devices().end() ? nullptr : &*found;
}

Index reach_words(const Pattern& pattern) {
  Index last = 0;
  for (std::size_t loop = 0; loop < pattern.sizes.size(); ++loop)
    last += (pattern.sizes[loop] - 1) * pattern.strides[loop];
  return last + 1;
}

class Linter {
 public:
  explicit Linter(const StreamHeader& header) : columns_(header.columns), rows_(header.rows) {
    report_.device = device_of(header);
    if (report_.device == nullptr) {
      report_.findings.push_back(
          {LintRule::unknown_device, std::nullopt,
           fmt::format("generation {} is no known NPU, so the registers are read as npu1's",
                       header.generation)});
      return;
    }
    shim_ = report_.device->shim;
    // Some headers count the design's columns, which may lie anywhere in a wider partition.
    columns_ = report_.device->columns;
    rows_ = std::min(rows_, report_.device->rows());
  }

  StreamReport run(const std::vector<Op>& ops) && {
    for (; op_ < ops.size(); ++op_) std::visit([this](const auto& op) { play(op); }, ops[op_]);
    for (const ShimTransfer& transfer : report_.transfers) {
      if (!transfer.task.token || transfer.wait_op || transfer.channel.direction != Direction::to_host)
        continue;
      op_ = transfer.op;
      find(LintRule::unawaited_output,
           "nothing waits for this output on {}, so the run can end before it is written",
           to_string(transfer.channel));
    }
    memory_tiles_.play_locks();
    std::ranges::stable_sort(report_.findings, {}, &Finding::op);
    return std::move(report_);
  }

 private:
  struct Slot {
    DescriptorWords words{};
    std::bitset<descriptor_words> written;
    std::optional<PatchOp> buffer;
    std::optional<std::size_t> last_task;
  };

  static void check_room(std::size_t count) {
    if (count < max_stream_ops) return;
    fail(ErrorCode::bad_file, "the stream has over {} transfers or faults, too many to list", max_stream_ops);
  }

  template <class... Args>
  void find(LintRule rule, fmt::format_string<Args...> message, Args&&... args) {
    add_finding({rule, op_, fmt::format(message, std::forward<Args>(args)...)});
  }

  void add_finding(Finding finding) {
    check_room(report_.findings.size());
    report_.findings.push_back(std::move(finding));
  }

  void play(const WriteOp& op) { write(locate(op.address), op.value, all_bits); }
  void play(const MaskedWriteOp& op) { write(locate(op.address), op.value, op.mask); }

  void play(const OtherOp& op) {
    mark_other();
    if (const auto poll = as_queue_poll(op)) {
      locate(status_address(poll->channel));
      ledger_.drain(poll->channel, poll->most_unfinished());
    }
  }

  void play(const BlockWriteOp& op) {
    locate(op.address);
    std::uint32_t address = op.address;
    for (const std::uint32_t value : op.values) {
      write(identify_register(address), value, all_bits);
      address += word_bytes;
    }
  }

  void play(const PatchOp& op) {
    const Register target = locate(op.address);
    if (target.kind != Register::Kind::descriptor || target.word != descriptor_address_word)
      return mark_other();
    rewrite(target).buffer = op;
    if (op.offset_bytes % word_bytes != 0) {
      find(LintRule::bad_buffer, "an offset of {} bytes is not whole {}-byte words", op.offset_bytes,
           word_bytes);
    }
  }

  void play(const WaitOp& op) {
    if (op.row == memory_tile_row && op.rows == 1) {
      for (int column = op.column; column < op.column + op.columns; ++column)
        ledger_.await(MemoryChannel{column, op.direction == Direction::to_host, op.channel});
    }
    if (op.row != 0 || op.rows != 1 || op.columns < 1) return mark_other();
    report_.wait_ops.push_back(op_);
    for (int column = op.column; column < op.column + op.columns; ++column) {
      const ShimChannel channel{column, op.direction, op.channel};
      const auto task = ledger_.await(channel);
      if (!task)
        return find(LintRule::endless_wait, "no task on {} has a token left to raise", to_string(channel));
      report_.transfers[last_transfer_of_task_[*task]].wait_op = op_;
    }
  }

  void mark_other() {
    if (report_.other_ops.empty() || report_.other_ops.back() != op_) report_.other_ops.push_back(op_);
  }

  Register locate(std::uint32_t address) {
    const Register target = identify_register(address);
    if (target.tile.column >= columns_ || target.tile.row >= rows_) {
      find(LintRule::outside_array, "tile ({}, {}) is outside the {} columns and {} rows", target.tile.column,
           target.tile.row, columns_, rows_);
    }
    return target;
  }

  void write(const Register& target, std::uint32_t value, std::uint32_t mask) {
    if (target.kind == Register::Kind::descriptor) {
      Slot& slot = rewrite(target);
      const auto word = static_cast<std::size_t>(target.word);
      slot.words[word] = (slot.words[word] & ~mask) | (value & mask);
      if (mask != all_bits) return;
      slot.written.set(word);
      // The address goes on into the next word.
      if (target.word == descriptor_address_word || target.word == descriptor_address_word + 1)
        slot.buffer.reset();
    } else if (target.kind == Register::Kind::control) {
      std::uint32_t& control = controls_[target.channel];
      control = (control & ~mask) | (value & mask);
      if ((mask & ~token_id_mask) != 0) mark_other();
    } else if (target.kind == Register::Kind::queue && mask == all_bits) {
      const Task task = decode_task(value);
      enqueue(target.channel, task);
      if (encode_task(task) != value) mark_other();
    } else if (target.tile.row == memory_tile_row) {
      check_room(report_.memory_transfers.size());
      if (!memory_tiles_.write(op_, {target, value, mask})) mark_other();
    } else {
      mark_other();
    }
  }

  Slot& rewrite(const Register& target) {
    Slot& slot = slots_[{target.tile.column, target.id}];
    const auto task = std::exchange(slot.last_task, std::nullopt);
    if (task && !ledger_.finished(*task)) {
      find(LintRule::descriptor_in_use,
           "descriptor {} of shim {} is rewritten, and no wait has shown that the task of op {} is done with "
           "it",
           target.id, target.tile.column, report_.transfers[last_transfer_of_task_[*task]].op);
    }
    return slot;
  }

  void enqueue(const ShimChannel& channel, const Task& task) {
    const std::size_t number = ledger_.add(channel, task.token);
    if (const Index held = ledger_.unfinished(channel); held == shim_.max_unfinished_tasks() + 1) {
      find(LintRule::queue_overflow,
           "{} may hold {} tasks, and has room for one running and {} queued: a dropped task hangs the run",
           to_string(channel), held, shim_.max_queued_tasks);
    }
    // A chain may be a ring, so it is followed only until it meets itself.
    for (std::optional<int> id = task.descriptor; id; id = report_.transfers.back().descriptor.next) {
      Slot& slot = slots_[{channel.column, *id}];
      if (std::exchange(slot.last_task, number) == number) break;
      add_transfer(channel, {*id, task.repeats, false}, slot);
    }
    report_.transfers.back().task.token = task.token;
    last_transfer_of_task_[number] = report_.transfers.size() - 1;
  }

  void add_transfer(const ShimChannel& channel, const Task& task, const Slot& slot) {
    check_room(report_.transfers.size());
    const Descriptor descriptor = decode_descriptor(slot.words);
    ShimTransfer transfer{op_,        channel,     task,
                          descriptor, slot.buffer, word_pattern(descriptor, task.repeats)};
    if (const auto control = controls_.find(channel); control != controls_.end()) {
      transfer.token_id = decode_token_id(control->second);
    }
    report_.transfers.push_back(transfer);

    const auto blame = [&](LintRule rule, std::string_view fault) {
      find(rule, "descriptor {} of shim {} {}", task.descriptor, channel.column, fault);
    };
    if (!slot.written.all())
      return blame(LintRule::bad_descriptor, "is queued before the stream has written it");
    if (!descriptor.valid) return blame(LintRule::bad_descriptor, "is not marked valid");
    if (descriptor.length == 0) return blame(LintRule::bad_descriptor, "has a length of 0");
    // Repeats may come round to the first iteration again, and then reach no further.
    const auto walk = word_pattern(descriptor, std::min(task.repeats, descriptor.iterations));
    if (!walk)
      return blame(LintRule::bad_descriptor,
                   "ends partway through a loop, as if a size overflowed its field");
    if (!slot.buffer) return blame(LintRule::bad_buffer, "is not patched to point into a buffer");
    Index& bytes = report_.buffer_bytes[slot.buffer->argument];
    bytes = std::max(bytes, slot.buffer->offset_bytes + reach_words(*walk) * word_bytes);
  }

  int columns_;
  int rows_;
  ShimLimits shim_;
  std::size_t op_ = 0;
  std::map<std::pair<int, int>, Slot> slots_;  // by column and descriptor id
  std::map<ShimChannel, std::uint32_t> controls_;
  TaskLedger ledger_;
  std::map<std::size_t, std::size_t> last_transfer_of_task_;
  StreamReport report_;
  MemoryLint memory_tiles_{ledger_, report_.memory_transfers,
                           [this](Finding finding) { add_finding(std::move(finding)); }};
};

}  // namespace

StreamReport lint_stream(const InstructionStream& stream) { return Linter(stream.header).run(stream.ops); }

std::string_view to_string(LintRule rule) { return rule_names.name(rule); }

std::string to_string(const Finding& finding) {
  return fmt::format("{}: {} [{}]", finding.op ? fmt::format("op {}", *finding.op) : "header",
                     finding.message, to_string(finding.rule));
}

}  // namespace xdna_gemm
