// The shims during one run: descriptors, queues and tokens. A task never finishes of its own accord. It stays
// queued, and its descriptor in use, until retire() is told of a token or poll that proves otherwise.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "backends/sim/array.hpp"
#include "backends/sim/flow.hpp"
#include "src/stream/writes.hpp"

namespace xdna_gemm::sim {

struct QueuedTask {
  Index op = 0;
  int descriptor = 0;
  Index end_word = 0;  // in its channel's flow
  int token_id = 0;
};

struct Channel {
  ShimChannel id;
  Operand operand{};
  int stream = 0;
  std::uint32_t control = 0;
  Flow flow;
  std::deque<QueuedTask> queue;
  std::deque<QueuedTask> tokens;  // the tasks whose token is yet to be awaited

  void retire(Index proven_words) {
    while (!queue.empty() && queue.front().end_word <= proven_words) queue.pop_front();
  }
};

class Shims {
 public:
  Shims(const Array& array, PerOperand<Index> buffer_words);

  // Each throws DeviceFault, blaming `op`.
  void write(Index op, const Write& write);
  void patch(Index op, const PatchOp& patch);

  std::span<Channel> channels() { return channels_; }
  Channel* find(const ShimChannel& id);

 private:
  struct Slot {
    DescriptorWords words{};
    std::optional<PatchOp> patch;
  };

  Slot& slot_to_change(Index op, const Register& target);
  void enqueue(Index op, Channel& channel, const Task& task);
  Pattern walk_of(Index op, const Channel& channel, const Task& task);
  void claim_output(Index op, const Channel& channel, const Pattern& walk);

  const Device& device_;
  PerOperand<Index> buffer_words_;
  std::vector<Channel> channels_;
  std::map<std::pair<int, int>, Slot> slots_;  // by column and id
  std::vector<std::uint64_t> claimed_;         // a bit for each word of C
  Index traffic_words_ = 0;
};

}  // namespace xdna_gemm::sim
