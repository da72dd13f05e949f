// The launches in flight, of any products. They are finished in order, and only when a caller needs it, so
// the library has no thread of its own.
#pragma once

#include <deque>
#include <exception>
#include <memory>

#include "backends/staged/array.hpp"
#include "backends/staged/buffer_pool.hpp"
#include "backends/staged/host.hpp"
#include "src/front/engine.hpp"
#include "support/buffer.hpp"
#include "xdna_gemm/plan.hpp"

namespace xdna_gemm::staged {

// A product from its first launch's staging to its last one's epilogue.
struct Job final : detail::InFlight {
  Job(Array& runs_on, Plan its_plan, const Output& its_output)
      : array(runs_on), plan(std::move(its_plan)), output(its_output) {}

  bool is_over() const { return error || finished == plan.launches.size(); }

  // The launch's size without its padding.
  Shape cropped(const Launch& launch) const {
    return {std::min(launch.problem.m, plan.problem.m - launch.origin.m),
            std::min(launch.problem.k, plan.problem.k - launch.origin.k),
            std::min(launch.problem.n, plan.problem.n - launch.origin.n)};
  }

  Array& array;
  const Plan plan;
  const Output output;
  std::size_t finished = 0;  // launches
  std::exception_ptr error;  // C may then hold some finished parts
};

// For one thread at a time.
class LaunchQueue {
 public:
  LaunchQueue(const Host& host, BufferPool& pool, detail::Tally& tally)
      : host_(host), pool_(pool), tally_(tally) {}

  std::size_t size() const { return flights_.size(); }

  bool reads(const SharedBuffer& buffer) const {
    return std::ranges::any_of(flights_, [&](const Flight& flight) {
      return flight.buffers.a == buffer || flight.buffers.b == buffer;
    });
  }

  // A job's launches come in its plan's order, with none of another's between them.
  void push(std::shared_ptr<Job> job, std::size_t launch, LaunchBuffers buffers);

  // A launch that faults is tried once more on a new context. Any other failure becomes its job's error.
  void finish_oldest();

  std::size_t scratch_bytes() const { return slice_sums_.bytes(); }

 private:
  struct Flight {
    std::shared_ptr<Job> job;
    std::size_t index = 0;
    LaunchBuffers buffers;
    bool started = false;
    std::exception_ptr refusal;  // of its start, to be raised in its turn
    int faults = 0;

    const Launch& launch() const { return job->plan.launches[index]; }
  };

  void start_waiting();
  void start(Flight& flight);
  void await(const Flight& flight);
  void collect(const Flight& flight);
  void stop_all();
  void give_up(Job& job, std::exception_ptr error);

  Host host_;
  BufferPool& pool_;
  detail::Tally& tally_;
  std::deque<Flight> flights_;  // oldest first; those that have started come first, and share one context
  Buffer slice_sums_;           // of one part of C, when K is cut
};

}  // namespace xdna_gemm::staged
