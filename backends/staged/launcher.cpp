#include "backends/staged/launcher.hpp"

#include <algorithm>
#include <utility>

#include "backends/staged/device_copy.hpp"
#include "src/front/operands.hpp"
#include "support/fail.hpp"

namespace xdna_gemm::staged {
namespace {

// Past this much locked memory, two launches in flight must do.
constexpr std::size_t roomy_pool_bytes = std::size_t{128} << 20;

bool writes_to(const Output& output, InputView view) {
  return may_overlap(output.c, view) || may_overlap(output.epilogue.pre_activation, view);
}

bool depends_on(const detail::Product& next, const Output& earlier) {
  const Output& later = next.output;
  const InputView touched[] = {next.a, next.b, later.c, later.epilogue.pre_activation, later.bias()};
  return std::ranges::any_of(touched, [&](InputView view) { return writes_to(earlier, view); }) ||
         writes_to(later, earlier.bias());
}

// A part of an operand that was staged, which a later launch may need too.
struct StagedPart {
  Shape origin;
  SharedBuffer buffer;
};

}  // namespace

std::shared_ptr<Job> Launcher::submit(Array& array, const detail::Product& product, Plan plan) {
  const auto job = std::make_shared<Job>(array, std::move(plan), product.output);
  std::erase_if(unseen_, [](const std::shared_ptr<Job>& old) { return old->is_over() && !old->error; });
  unseen_.reserve(unseen_.size() + 1);
  try {
    stage_launches(job, product);
  } catch (...) {
    while (queue_.size() > 0) queue_.finish_oldest();  // nothing may write to C once the caller has it back
    throw;
  }
  tally_.count(product.shape(), job->plan.padded);
  unseen_.push_back(job);
  return job;
}

void Launcher::wait(Job& job) {
  finish(job);
  std::erase_if(unseen_, [&](const std::shared_ptr<Job>& old) { return old.get() == &job; });
  if (job.error) std::rethrow_exception(job.error);
}

void Launcher::clear_way_for(const detail::Product& next) {
  for (const std::shared_ptr<Job>& job : unseen_) {
    if (!depends_on(next, job->output)) continue;
    finish(*job);
    if (job->error) std::rethrow_exception(job->error);
  }
}

void Launcher::finish(const Job& job) {
  while (!job.is_over()) queue_.finish_oldest();
}

void Launcher::await_readers(const SharedBuffer& buffer) {
  const std::scoped_lock lock(mutex_);
  while (queue_.reads(buffer)) queue_.finish_oldest();
}

// The first launch is the largest, so a lack of memory shows before any of C is written.
void Launcher::stage_launches(const std::shared_ptr<Job>& job, const detail::Product& product) {
  const Plan& plan = job->plan;
  // Each part of C along a row reads all the slices of those rows of A.
  const Shape first = plan.launches.front().problem;
  const bool holds_slices =
      plan.grid.n > 1 &&
      std::cmp_less_equal(first.m * plan.padded.k * element_bytes(Operand::a), roomy_pool_bytes / 2);
  std::vector<StagedPart> a(holds_slices ? plan.grid.k : 1);
  StagedPart b;
  const auto stage_once = [&](StagedPart& latest, Shape origin, auto... what) {
    if (latest.buffer && latest.origin == origin) return latest.buffer;
    latest.buffer = nullptr;  // first, so that it can be taken again
    latest = {origin, stage(what...)};
    return latest.buffer;
  };
  for (std::size_t i = 0; i < plan.launches.size(); ++i) {
    while (queue_.size() == max_launches_in_flight) queue_.finish_oldest();
    const Launch& launch = plan.launches[i];
    const auto [m, k, n] = launch.origin;
    const Shape size = job->cropped(launch);
    const auto layout = [&](Operand operand) { return operand_layout(operand, launch.problem, plan.design); };
    LaunchBuffers buffers{.a = stage_once(a[i % a.size()], {m, k, 0}, Operand::a,
                                          product.a.block(m, k, size.m, size.k), layout(Operand::a)),
                          .c = take_buffer(Operand::c, layout(Operand::c).bytes())};
    buffers.b =
        stage_once(b, {0, k, n}, Operand::b, product.b.block(k, n, size.k, size.n), layout(Operand::b));
    if (job->error) return;
    queue_.push(job, i, std::move(buffers));
  }
}

SharedBuffer Launcher::stage(Operand operand, InputView part, OperandLayout layout) {
  // So one copy serves a matrix in one layout and its transpose in the other.
  if (std::exchange(layout.transposed, false)) part = part.transposed();
  const Index bytes = layout.bytes();
  const auto copy_into = [&](SharedBuffer buffer) {
    return std::make_unique<DeviceCopy>(std::move(buffer), part, layout, host_, tally_,
                                        [this](const SharedBuffer& read) { await_readers(read); });
  };
  const detail::Form form{detail::Form::Reader::npu, static_cast<std::size_t>(bytes), operand, layout};
  if (const auto cached =
          cache_.find(part, form, [&] { return copy_into(driver_.allocate(operand, bytes)); }))
    return static_cast<DeviceCopy&>(*cached).synced();
  const auto fresh = copy_into(take_buffer(operand, bytes));
  fresh->convert(part, 0, 0);
  return fresh->synced();
}

SharedBuffer Launcher::take_buffer(Operand operand, Index bytes) {
  while (queue_.size() > 1 && pool_.bytes() + bytes > roomy_pool_bytes && !pool_.find(operand, bytes))
    queue_.finish_oldest();
  for (;;) {
    try {
      return pool_.take(operand, bytes);
    } catch (const Error&) {
      if (!make_room()) throw;
    }
  }
}

// Frees some locked memory, in the order of what is missed least.
bool Launcher::make_room() {
  if (queue_.size() > 0) {
    queue_.finish_oldest();
    return true;
  }
  return pool_.release_free() || cache_.give_way();
}

}  // namespace xdna_gemm::staged
