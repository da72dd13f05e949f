#include "backends/staged/launch_queue.hpp"

#include "backends/staged/canary.hpp"
#include "support/fail.hpp"

namespace xdna_gemm::staged {

void LaunchQueue::push(std::shared_ptr<Job> job, std::size_t launch, LaunchBuffers buffers) {
  flights_.push_back({std::move(job), launch, std::move(buffers)});
  start_waiting();
}

void LaunchQueue::finish_oldest() {
  Flight& oldest = flights_.front();
  const std::shared_ptr<Job> job = oldest.job;
  try {
    await(oldest);
    collect(oldest);
    ++job->finished;
    flights_.pop_front();
  } catch (const Error& error) {
    stop_all();
    if (error.code() != ErrorCode::device_fault) {
      give_up(*job, std::current_exception());
    } else if (++oldest.faults == 2) {
      const std::string message =
          fmt::format("launch {} of {} of {} failed twice, so C is incomplete: {}", oldest.index + 1,
                      job->plan.launches.size(), to_string(job->plan.problem), error.what());
      give_up(*job, std::make_exception_ptr(Error(ErrorCode::device_fault, message)));
    }
  } catch (...) {
    stop_all();
    give_up(*job, std::current_exception());
  }
  start_waiting();
}

void LaunchQueue::start_waiting() {
  const detail::Charge charge(tally_.staging);
  const Flight* previous = nullptr;
  for (Flight& flight : flights_) {
    if (!flight.started) {
      const Array& array = flight.job->array;
      // A second attempt runs alone, so that its fault can be no other launch's.
      const bool may_start = previous == nullptr ||
                             (!previous->refusal && previous->faults == 0 &&
                              &previous->job->array == &array && array.can_follow(flight.launch().problem));
      if (!may_start) return;
      start(flight);
    }
    previous = &flight;
  }
}

void LaunchQueue::start(Flight& flight) {
  const Shape shape = flight.launch().problem;
  const Design& design = flight.job->plan.design;
  flight.started = true;
  try {
    if (!flight.buffers.c)
      flight.buffers.c = pool_.take(Operand::c, operand_layout(Operand::c, shape, design).bytes());
    Canary(*flight.buffers.c, shape, design).plant();
    flight.job->array.start(shape, flight.buffers);
  } catch (...) {
    flight.refusal = std::current_exception();
  }
}

void LaunchQueue::await(const Flight& flight) {
  const detail::Charge charge(tally_.waiting);
  if (flight.refusal) std::rethrow_exception(flight.refusal);
  flight.job->array.wait();
  if (Canary(*flight.buffers.c, flight.launch().problem, flight.job->plan.design).survived())
    fail(ErrorCode::device_fault, "it was reported as completed, but did not write its result");
}

// Whatever can fail comes before the first write to the caller's C, so a second attempt never adds to it
// twice.
void LaunchQueue::collect(const Flight& flight) {
  const detail::Charge charge(tally_.finishing);
  const Job& job = *flight.job;
  const Launch& launch = flight.launch();
  const Shape size = job.cropped(launch);
  DeviceBuffer& c = *flight.buffers.c;
  const OperandLayout layout = operand_layout(Operand::c, launch.problem, job.plan.design);
  c.sync_from_device(0, layout.bytes_of(0, 0, size.m, layout.cols).size);
  MatrixView<const float> sums{static_cast<const float*>(c.data()), size.m, size.n, layout.pitch, 1};
  if (job.plan.grid.k > 1) {
    const MatrixView<float> total = row_major(slice_sums_.reserve<float>(size.m * size.n), size.m, size.n);
    host_.finish(sums, 0, 0, {total, {.beta = launch.origin.k == 0 ? 0.0F : 1.0F}});
    if (launch.origin.k + launch.problem.k < job.plan.padded.k) return;
    sums = total;
  }
  host_.finish(sums, launch.origin.m, launch.origin.n, job.output);
}

// Closes the context. What was started on it may yet write to its C, so each starts again with another.
void LaunchQueue::stop_all() {
  flights_.front().job->array.close();
  for (Flight& flight : flights_) {
    if (!std::exchange(flight.started, false)) break;
    flight.refusal = nullptr;
    pool_.forget(std::exchange(flight.buffers.c, nullptr));
  }
}

void LaunchQueue::give_up(Job& job, std::exception_ptr error) {
  job.error = std::move(error);
  while (!flights_.empty() && flights_.front().job.get() == &job) flights_.pop_front();
}

}  // namespace xdna_gemm::staged
