// Stages a product's launches into the array's buffers and queues them, so that staging overlaps earlier
// runs.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "backends/staged/launch_queue.hpp"

namespace xdna_gemm::staged {

// Its callers hold `mutex`. It takes that itself when the cache calls back, from any thread.
class Launcher {
 public:
  Launcher(Driver& driver, const Host& host, detail::OperandCache& cache, std::recursive_mutex& mutex)
      : driver_(driver),
        host_(host),
        cache_(cache),
        mutex_(mutex),
        pool_(driver),
        queue_(host, pool_, tally_) {}

  // As Engine's.
  std::shared_ptr<Job> submit(Array& array, const detail::Product& product, Plan plan);
  void wait(Job& job);
  void clear_way_for(const detail::Product& next);

  SideCounters counters() const { return tally_.read(); }
  double padding_flops() const { return tally_.padding_flops; }
  std::size_t scratch_bytes() const { return pool_.bytes() + queue_.scratch_bytes(); }

 private:
  void stage_launches(const std::shared_ptr<Job>& job, const detail::Product& product);
  SharedBuffer stage(Operand operand, InputView part, OperandLayout layout);
  void await_readers(const SharedBuffer& buffer);
  SharedBuffer take_buffer(Operand operand, Index bytes);
  bool make_room();
  void finish(const Job& job);

  Driver& driver_;
  Host host_;
  detail::OperandCache& cache_;
  std::recursive_mutex& mutex_;
  detail::Tally tally_;
  BufferPool pool_;
  LaunchQueue queue_;
  std::vector<std::shared_ptr<Job>> unseen_;  // in flight, or failed and not yet waited for
};

}  // namespace xdna_gemm::staged
