// Stages a product's launches into the array's buffers and queues them, so that staging overlaps earlier
// runs.
#pragma once

#include <memory>
#include <vector>

#include "backends/staged/kept.hpp"
#include "backends/staged/launch_queue.hpp"

namespace xdna_gemm::staged {

// For one thread at a time.
class Launcher {
 public:
  Launcher(Driver& driver, const Host& host)
      : driver_(driver), host_(host), pool_(driver), queue_(host, pool_, tally_) {}

  // As Engine's. B is not packed.
  std::shared_ptr<Job> submit(Array& array, const detail::Product& product, Plan plan);
  void wait(Job& job);
  void clear_way_for(const detail::Product& next);
  std::shared_ptr<Kept> keep(InputView matrix);

  // Finishes the launches that read the copies of `changed`, so that those can be converted again.
  std::vector<Kept::Update> prepare_refresh(InputView changed);

  // For any number of threads at once.
  void convert(InputView source, MatrixView<Bf16> target);

  SideCounters counters() const { return tally_.read(); }
  std::size_t scratch_bytes() const { return pool_.bytes() + queue_.scratch_bytes(); }

 private:
  void stage_launches(const std::shared_ptr<Job>& job, const detail::Product& product);
  SharedBuffer stage(Operand operand, InputView part, MatrixView<Bf16> layout);
  SharedBuffer kept_copy(Operand operand, InputView part, MatrixView<Bf16> layout);
  void sync(DeviceBuffer& buffer, Range bytes);
  SharedBuffer take_buffer(Operand operand, Index bytes);
  bool make_room();
  void finish(const Job& job);

  Driver& driver_;
  Host host_;
  detail::Tally tally_;
  BufferPool pool_;
  LaunchQueue queue_;
  std::vector<std::shared_ptr<Job>> unseen_;  // in flight, or failed and not yet waited for
  std::vector<std::weak_ptr<Kept>> kept_;
};

}  // namespace xdna_gemm::staged
