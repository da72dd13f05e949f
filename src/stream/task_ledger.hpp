// Which of a stream's tasks its waits have proved finished, without knowing the design.
//
// A token proves its own task and those before it on its channel, and a poll all but the newest few. Inputs
// seldom have either, so tasks are also cut into rounds: a new round starts when a channel gets its second
// output with a token. A round counts as finished once its outputs, and all earlier ones, have been awaited.
// A GEMM's rounds are its groups.
#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <map>
#include <optional>
#include <variant>
#include <vector>

#include "xdna_gemm/registers.hpp"

namespace xdna_gemm {

class TaskLedger {
 public:
  using Channel = std::variant<ShimChannel, MemoryChannel>;

  // Returns the task's number, counting from 0.
  std::size_t add(const Channel& channel, bool token) {
    Queue& queue = queues_[channel];
    const std::size_t task = tasks_.size();
    if (token && is_output(channel)) {
      if (queue.last_output_round == round_) ++round_;
      queue.last_output_round = round_;
    }
    tasks_.push_back({round_});
    queue.tasks.push_back(task);
    if (token) queue.tokens.push_back(task);
    return task;
  }

  // Returns the task whose token this wait takes, or none if no token is due.
  std::optional<std::size_t> await(const Channel& channel) {
    const auto found = queues_.find(channel);
    if (found == queues_.end() || found->second.tokens.empty()) return std::nullopt;
    Queue& queue = found->second;
    const std::size_t task = queue.tokens.front();
    queue.tokens.pop_front();
    for (; !queue.tasks.empty() && queue.tasks.front() <= task; queue.tasks.pop_front()) {
      tasks_[queue.tasks.front()].proved_on_channel = true;
    }
    if (is_output(channel)) finish_rounds();
    return task;
  }

  void drain(const Channel& channel, std::size_t most_unfinished) {
    for (auto& tasks = queues_[channel].tasks; tasks.size() > most_unfinished; tasks.pop_front())
      tasks_[tasks.front()].proved_on_channel = true;
  }

  bool finished(std::size_t task) const { return task < first_open_task_ || tasks_[task].proved_on_channel; }

  Index unfinished(const Channel& channel) const {
    const std::deque<std::size_t>& tasks = queues_.at(channel).tasks;
    return tasks.end() - std::ranges::lower_bound(tasks, first_open_task_);
  }

 private:
  struct Entry {
    std::size_t round = 0;
    bool proved_on_channel = false;
  };

  struct Queue {
    std::deque<std::size_t> tasks;   // that no token or poll has proved
    std::deque<std::size_t> tokens;  // the tasks whose tokens are yet to be awaited
    std::optional<std::size_t> last_output_round;
  };

  static bool is_output(const Channel& channel) {
    const auto* const in_shim = std::get_if<ShimChannel>(&channel);
    return in_shim != nullptr && in_shim->direction == Direction::to_host;
  }

  void finish_rounds() {
    std::size_t open_round = round_ + 1;
    for (const auto& [channel, queue] : queues_) {
      if (!is_output(channel) || queue.tokens.empty()) continue;
      open_round = std::min(open_round, tasks_[queue.tokens.front()].round);
    }
    while (first_open_task_ < tasks_.size() && tasks_[first_open_task_].round < open_round)
      ++first_open_task_;
  }

  std::vector<Entry> tasks_;
  std::map<Channel, Queue> queues_;
  std::size_t round_ = 0;
  std::size_t first_open_task_ = 0;  // those before it are in finished rounds
};

}  // namespace xdna_gemm
