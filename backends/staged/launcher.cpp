#include "backends/staged/launcher.hpp"

#include <algorithm>
#include <optional>
#include <span>
#include <string>

#include "backends/staged/canary.hpp"
#include "backends/staged/resident_weights.hpp"
#include "src/base/fail.hpp"
#include "xdna_gemm/plan.hpp"

namespace xdna_gemm::staged {
namespace {

// What the device did wrong, if anything. Other errors are not worth a second attempt, and stay exceptions.
using Fault = std::optional<std::string>;

template <class Call>
Fault fault_in(const Call& call) {
  try {
    call();
    return std::nullopt;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::device_fault) throw;
    return error.what();
  }
}

}  // namespace

class Launcher::Job {
 public:
  Job(Launcher& launcher, const detail::Product& product, const Plan& plan)
      : launcher_(launcher),
        array_(launcher.array_),
        product_(product),
        plan_(plan),
        largest_(plan_.launches.front().problem),
        largest_bytes_(launch_bytes(largest_, plan_.design)) {}

  void run() {
    prepare();
    const Index count = std::ssize(plan_.launches);
    LaunchBuffers done;
    LaunchBuffers running = stage(0, {});
    for (Index index = 0; index < count; ++index) {
      LaunchBuffers next;
      run_launch(index, running, [&] {
        if (index > 0) collect(plan_.launches[index - 1], *done.c);
        if (index + 1 < count) next = stage(index + 1, running);
      });
      done = std::exchange(running, next);
    }
    collect(plan_.launches.back(), *done.c);
  }

 private:
  // Allocates everything, so that nothing can run out while a launch is in flight.
  void prepare() {
    const Shape grid = plan_.grid;
    reserve(launcher_.a_slots_, Operand::a, largest_bytes_.a, grid.m * grid.k);
    reserve(launcher_.c_slots_, Operand::c, largest_bytes_.c, std::ssize(plan_.launches));
    if (grid.k > 1) launcher_.slice_sums_.reserve<float>(largest_.m * largest_.n);
    if (product_.packed_b != nullptr) {
      make_resident(static_cast<const ResidentWeights&>(*product_.packed_b));
    } else {
      reserve(launcher_.b_slots_, Operand::b, largest_bytes_.b, grid.n * grid.k);
    }
  }

  void reserve(Slots& slots, Operand operand, Index bytes, Index parts) {
    for (Slot& slot : slots) {
      slot.part = -1;
      if (parts-- <= 0 || (slot.buffer && slot.buffer->bytes() >= bytes)) continue;
      slot.buffer = nullptr;  // first, as a process may lock only so much memory
      slot.buffer = array_.allocate(operand, bytes);
    }
  }

  void make_resident(const ResidentWeights& weights) {
    ResidentWeights::Parts& parts = weights.parts_on(array_);
    const auto first_row = std::span(plan_.launches).first(plan_.grid.n * plan_.grid.k);
    std::vector<ResidentWeights::Cut> cuts;
    for (const Launch& launch : first_row)
      cuts.push_back({launch.origin, {0, launch.problem.k, launch.problem.n}});
    if (parts.cuts != cuts) {
      parts = {};
      for (const Launch& launch : first_row)
        parts.buffers.push_back(array_.allocate(Operand::b, launch_bytes(launch.problem, plan_.design).b));
      parts.cuts = std::move(cuts);
    }
    for (std::size_t i = 0; i < first_row.size() && !parts.filled; ++i)
      pack_b(weights.view(), first_row[i], *parts.buffers[i]);
    parts.filled = true;
    resident_ = parts.buffers;
  }

  // The launch's size without its padding.
  Shape cropped(const Launch& launch) const {
    const Shape whole = plan_.problem;
    return {std::min(launch.problem.m, whole.m - launch.origin.m),
            std::min(launch.problem.k, whole.k - launch.origin.k),
            std::min(launch.problem.n, whole.n - launch.origin.n)};
  }

  void pack(InputView source, MatrixView<Bf16> padded, DeviceBuffer& buffer) const {
    launcher_.host_.pack(source, padded);
    buffer.sync_to_device(0, padded.rows * padded.cols * element_bytes(Operand::a));
  }

  void pack_a(const Launch& launch, DeviceBuffer& buffer) const {
    const Shape size = cropped(launch);
    pack(product_.a.block(launch.origin.m, launch.origin.k, size.m, size.k),
         row_major(static_cast<Bf16*>(buffer.data()), launch.problem.m, launch.problem.k), buffer);
  }

  void pack_b(InputView b, const Launch& launch, DeviceBuffer& buffer) const {
    const Shape size = cropped(launch);
    const auto layout = plan_.design.b_layout == BLayout::row ? row_major<Bf16> : col_major<Bf16>;
    pack(b.block(launch.origin.k, launch.origin.n, size.k, size.n),
         layout(static_cast<Bf16*>(buffer.data()), launch.problem.k, launch.problem.n), buffer);
  }

  // The buffer that holds `part`. If none does, fills the one that is not `busy`.
  template <class Fill>
  static SharedBuffer holding(Slots& slots, Index part, const SharedBuffer& busy, const Fill& fill) {
    const auto found = std::ranges::find(slots, part, &Slot::part);
    if (found != slots.end()) return found->buffer;
    Slot& slot = slots[slots[0].buffer == busy ? 1 : 0];
    fill(*slot.buffer);
    slot.part = part;
    return slot.buffer;
  }

  LaunchBuffers stage(Index index, const LaunchBuffers& busy) const {
    const Launch& launch = plan_.launches[index];
    const Index b_parts = plan_.grid.n * plan_.grid.k;
    const Index a_part = index / b_parts * plan_.grid.k + index % plan_.grid.k;
    const Index b_part = index % b_parts;
    const auto fill_b = [&](DeviceBuffer& buffer) { pack_b(product_.b, launch, buffer); };
    return {
        holding(launcher_.a_slots_, a_part, busy.a, [&](DeviceBuffer& buffer) { pack_a(launch, buffer); }),
        resident_.empty() ? holding(launcher_.b_slots_, b_part, busy.b, fill_b) : resident_[b_part],
        launcher_.c_slots_[index % 2].buffer};
  }

  // Calls `meanwhile` once, while the launch is in flight. It adds to C, so a second attempt leaves it out.
  template <class Work>
  void run_launch(Index index, LaunchBuffers& buffers, const Work& meanwhile) {
    const Shape shape = plan_.launches[index].problem;
    SharedBuffer& c_slot = launcher_.c_slots_[index % 2].buffer;
    try {
      Fault fault = start(shape, buffers);
      meanwhile();
      if (!fault) fault = await(shape, buffers);
      if (!fault) return;

      // The failed launch may yet write to its C, so the second attempt gets another.
      abandon(c_slot);
      buffers.c = c_slot = array_.allocate(Operand::c, largest_bytes_.c);
      fault = start(shape, buffers);
      if (!fault) fault = await(shape, buffers);
      if (!fault) return;
      fail(ErrorCode::device_fault, "launch {} of {} of {} failed twice, so C is incomplete: {}", index + 1,
           plan_.launches.size(), to_string(plan_.problem), *fault);
    } catch (...) {
      abandon(c_slot);
      throw;
    }
  }

  Fault start(Shape shape, const LaunchBuffers& buffers) {
    return fault_in([&] {
      Canary(*buffers.c, shape, plan_.design).plant();
      array_.start(shape, buffers);
    });
  }

  Fault await(Shape shape, const LaunchBuffers& buffers) {
    return fault_in([&] {
      array_.wait();
      if (Canary(*buffers.c, shape, plan_.design).survived())
        fail(ErrorCode::device_fault, "it was reported as completed, but did not write its result");
    });
  }

  void abandon(SharedBuffer& c_slot) {
    array_.close();
    c_slot = nullptr;
  }

  void collect(const Launch& launch, DeviceBuffer& c) const {
    const Shape size = cropped(launch);
    c.sync_from_device(0, size.m * launch.problem.n * element_bytes(Operand::c));
    MatrixView<const float> sums{static_cast<const float*>(c.data()), size.m, size.n, launch.problem.n, 1};
    if (plan_.grid.k > 1) {
      const MatrixView<float> total = row_major(launcher_.slice_sums_.data<float>(), size.m, size.n);
      launcher_.host_.finish(sums, 0, 0, {total, {.beta = launch.origin.k == 0 ? 0.0F : 1.0F}});
      if (launch.origin.k + launch.problem.k < plan_.padded.k) return;
      sums = total;
    }
    launcher_.host_.finish(sums, launch.origin.m, launch.origin.n, product_.output);
  }

  Launcher& launcher_;
  Array& array_;
  const detail::Product& product_;
  const Plan& plan_;
  const Shape largest_;
  const LaunchBytes largest_bytes_;
  std::span<const SharedBuffer> resident_;
};

void Launcher::multiply(const detail::Product& product, const Plan& plan) { Job(*this, product, plan).run(); }

std::size_t Launcher::scratch_bytes() const {
  std::size_t total = slice_sums_.bytes();
  for (const Slots* slots : {&a_slots_, &b_slots_, &c_slots_}) {
    for (const Slot& slot : *slots) total += slot.buffer ? slot.buffer->bytes() : 0;
  }
  return total;
}

}  // namespace xdna_gemm::staged
