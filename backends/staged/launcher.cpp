#include "backends/staged/launcher.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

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

std::shared_ptr<Kept> Launcher::keep(InputView matrix) {
  std::erase_if(kept_, [](const std::weak_ptr<Kept>& old) { return old.expired(); });
  const auto kept = std::make_shared<Kept>(matrix);
  kept_.push_back(kept);
  return kept;
}

std::vector<Kept::Update> Launcher::prepare_refresh(InputView changed) {
  std::vector<Kept::Update> updates;
  for (const std::weak_ptr<Kept>& known : kept_) {
    if (const auto kept = known.lock()) kept->add_updates(changed, updates);
  }
  for (const Kept::Update& update : updates) {
    while (queue_.reads(update.buffer)) queue_.finish_oldest();
  }
  return updates;
}

void Launcher::convert(InputView source, MatrixView<Bf16> target) {
  const detail::Charge charge(tally_.staging);
  host_.pack(source, target);
}

void Launcher::sync(DeviceBuffer& buffer, Range bytes) {
  const detail::Charge charge(tally_.staging);
  if (bytes.size() > 0) buffer.sync_to_device(bytes.begin, bytes.size());
}

// The first launch is the largest, so a lack of memory shows before any of C is written.
void Launcher::stage_launches(const std::shared_ptr<Job>& job, const detail::Product& product) {
  const Plan& plan = job->plan;
  const auto b_layout = plan.design.b_layout == BLayout::row ? row_major<Bf16> : col_major<Bf16>;
  StagedPart a;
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
    const Shape padded = launch.problem;
    LaunchBuffers buffers{.a = stage_once(a, {m, k, 0}, Operand::a, product.a.block(m, k, size.m, size.k),
                                          row_major<Bf16>(nullptr, padded.m, padded.k)),
                          .c = take_buffer(Operand::c, launch_bytes(padded, plan.design).c)};
    buffers.b = stage_once(b, {0, k, n}, Operand::b, product.b.block(k, n, size.k, size.n),
                           b_layout(nullptr, padded.k, padded.n));
    if (job->error) return;
    queue_.push(job, i, std::move(buffers));
  }
}

SharedBuffer Launcher::stage(Operand operand, InputView part, MatrixView<Bf16> layout) {
  if (SharedBuffer copy = kept_copy(operand, part, layout)) return copy;
  const Index bytes = layout.rows * layout.cols * element_bytes(operand);
  SharedBuffer buffer = take_buffer(operand, bytes);
  layout.data = static_cast<Bf16*>(buffer->data());
  convert(part, layout);
  sync(*buffer, {0, bytes});
  return buffer;
}

// Null if the part is of no kept matrix, or locked memory has no room for it.
SharedBuffer Launcher::kept_copy(Operand operand, InputView part, MatrixView<Bf16> layout) {
  for (const std::weak_ptr<Kept>& known : kept_) {
    const std::shared_ptr<Kept> kept = known.lock();
    const auto block = kept && !kept->has_given_way() ? kept->locate(part) : std::nullopt;
    if (!block) continue;
    Kept::Copy* copy = kept->find(operand, *block, layout);
    if (copy == nullptr) {
      SharedBuffer buffer;
      try {
        buffer = driver_.allocate(operand, layout.rows * layout.cols * element_bytes(operand));
      } catch (const Error&) {
        kept->give_way();
        return nullptr;
      }
      layout.data = static_cast<Bf16*>(buffer->data());
      convert(part, layout);
      copy = &kept->add(operand, *block, layout, std::move(buffer));
    }
    sync(*copy->buffer, copy->unsynced);
    copy->unsynced = {};
    return copy->buffer;
  }
  return nullptr;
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
  return std::ranges::any_of(kept_ | std::views::reverse, [](const std::weak_ptr<Kept>& known) {
    const std::shared_ptr<Kept> kept = known.lock();
    return kept && kept->give_way();
  });
}

}  // namespace xdna_gemm::staged
