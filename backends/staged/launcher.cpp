#include "backends/staged/launcher.hpp"

#include <algorithm>
#include <span>
#include <tuple>

#include "src/base/fail.hpp"
#include "src/front/operands.hpp"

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

// The latest part of an operand that was staged, which the next launch may need too.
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
  tally_.count(product.shape());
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

// The first launch is the largest, so a lack of memory shows before any of C is written.
void Launcher::stage_launches(const std::shared_ptr<Job>& job, const detail::Product& product) {
  const Plan& plan = job->plan;
  const auto* const weights = static_cast<const ResidentWeights*>(product.packed_b);
  const auto resident = weights != nullptr ? make_resident(*job, *weights) : nullptr;
  StagedPart a;
  StagedPart b;
  for (std::size_t i = 0; i < plan.launches.size(); ++i) {
    while (queue_.size() == max_launches_in_flight) queue_.finish_oldest();
    const Launch& launch = plan.launches[i];
    const LaunchBytes bytes = launch_bytes(launch.problem, plan.design);
    const auto stage = [&](StagedPart& part, Operand operand, InputView whole, Shape origin, Index size) {
      if (part.buffer && part.origin == origin) return part.buffer;
      part.buffer = nullptr;  // first, so that it can be taken again
      part = {origin, take_buffer(operand, size)};
      pack(operand, whole, *job, launch, *part.buffer);
      return part.buffer;
    };
    const auto [m, k, n] = launch.origin;
    LaunchBuffers buffers{.a = stage(a, Operand::a, product.a, {m, k, 0}, bytes.a),
                          .c = take_buffer(Operand::c, bytes.c)};
    buffers.b =
        resident && !resident->buffers.empty()
            ? resident->buffers[i % resident->buffers.size()]
            : stage(b, Operand::b, weights != nullptr ? weights->view() : product.b, {0, k, n}, bytes.b);
    if (job->error) return;
    queue_.push(job, i, std::move(buffers));
  }
}

std::shared_ptr<ResidentWeights::Parts> Launcher::make_resident(const Job& job,
                                                                const ResidentWeights& weights) {
  const Plan& plan = job.plan;
  const std::shared_ptr<ResidentWeights::Parts> parts = weights.parts_on(job.array);
  const auto first_row = std::span(plan.launches).first(plan.grid.n * plan.grid.k);
  std::vector<ResidentWeights::Cut> cuts;
  for (const Launch& launch : first_row)
    cuts.push_back({launch.origin, {0, launch.problem.k, launch.problem.n}});
  if (parts->cuts != cuts) {
    *parts = {};
    std::erase_if(residents_, [&](const auto& known) { return known.expired() || known.lock() == parts; });
    std::vector<SharedBuffer> buffers;
    try {
      for (const Launch& launch : first_row)
        buffers.push_back(driver_.allocate(Operand::b, launch_bytes(launch.problem, plan.design).b));
    } catch (const Error&) {
      buffers.clear();  // it is staged for each product instead
    }
    residents_.push_back(parts);
    *parts = {std::move(cuts), std::move(buffers)};
  }
  if (parts->filled) return parts;
  for (std::size_t i = 0; i < parts->buffers.size(); ++i) {
    // A launch in flight must go on reading the snapshot from before a refill.
    while (queue_.size() > 0 && parts->buffers[i].use_count() > 1) queue_.finish_oldest();
    pack(Operand::b, weights.view(), job, first_row[i], *parts->buffers[i]);
  }
  parts->filled = true;
  return parts;
}

void Launcher::pack(Operand operand, InputView whole, const Job& job, const Launch& launch,
                    DeviceBuffer& buffer) {
  const detail::Charge charge(tally_.staging);
  const auto [origin, size, padded] = std::tuple(launch.origin, job.cropped(launch), launch.problem);
  auto* const data = static_cast<Bf16*>(buffer.data());
  const auto b_layout = job.plan.design.b_layout == BLayout::row ? row_major<Bf16> : col_major<Bf16>;
  const bool is_a = operand == Operand::a;
  const MatrixView<Bf16> target =
      is_a ? row_major(data, padded.m, padded.k) : b_layout(data, padded.k, padded.n);
  host_.pack(is_a ? whole.block(origin.m, origin.k, size.m, size.k)
                  : whole.block(origin.k, origin.n, size.k, size.n),
             target);
  buffer.sync_to_device(0, target.rows * target.cols * element_bytes(operand));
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
  if (pool_.release_free()) return true;
  if (residents_.empty()) return false;
  if (const auto parts = residents_.back().lock()) parts->buffers.clear();
  residents_.pop_back();
  return true;
}

}  // namespace xdna_gemm::staged
