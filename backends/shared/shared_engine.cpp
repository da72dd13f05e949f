#include "backends/shared/shared_engine.hpp"

#include <map>
#include <mutex>
#include <optional>

#include "backends/cpu/cpu_engine.hpp"
#include "backends/shared/rates.hpp"
#include "src/front/turns.hpp"
#include "support/fail.hpp"

namespace xdna_gemm::shared {
namespace {

// A core does this much in the time of a dispatch.
constexpr double least_flops_worth_sharing = 1e7;

// Half of GPT-2's largest layer: long enough to hide a dispatch, and some milliseconds' work for a CPU.
constexpr Shape rates_probe{256, 768, 1536};
constexpr int rates_probe_runs = 41;

detail::Settings with_share(detail::Settings settings, double share) {
  settings.npu_share = share;
  return settings;
}

detail::Product columns_of(const detail::Product& whole, Index first, Index count) {
  return whole.block({0, 0, first}, {whole.a.rows(), whole.a.cols(), count});
}

class SharedEngine final : public detail::Engine {
 public:
  SharedEngine(std::shared_ptr<detail::Engine> npu, double share)
      : Engine(with_share(npu->settings, share)),
        npu_(std::move(npu)),
        cpu_(cpu::make_engine(npu_->settings)) {}

  void multiply(const detail::Product& product) override {
    if (const auto in_flight = begin(product, Caller::waits)) wait(*in_flight);
  }

  std::shared_ptr<detail::InFlight> submit(const detail::Product& product) override {
    return begin(product, detail::is_taking_turns() ? Caller::takes_turns : Caller::submits);
  }

  void wait(detail::InFlight& product) override { npu_->wait(product); }
  void clear_way_for(const detail::Product& next) override { npu_->clear_way_for(next); }

  Counters counters() const override {
    const std::scoped_lock lock(mutex_);
    return {detail::since(probes_.cpu, cpu_->counters().cpu),
            detail::since(probes_.npu, npu_->counters().npu)};
  }

  double padding_flops() const override {
    const std::scoped_lock lock(mutex_);
    return npu_->padding_flops() - probes_padding_flops_;
  }

  std::vector<ShareChoice> share_choices() const override {
    const std::scoped_lock lock(mutex_);
    std::vector<ShareChoice> listed;
    listed.reserve(choices_.size());
    for (const auto& [shape, columns] : choices_) listed.push_back({shape, columns});
    return listed;
  }

  void keep_share_choices(std::span<const ShareChoice> choices) override {
    for (const auto& [shape, columns] : choices) {
      if (columns < 0 || columns > shape.n)
        fail(ErrorCode::invalid_argument, "the NPU cannot take {} columns of {}", columns, to_string(shape));
    }
    if (settings.npu_share != automatic_share) return;
    const std::scoped_lock lock(mutex_);
    for (const auto& [shape, columns] : choices) choices_[shape] = columns;
  }

  std::size_t scratch_bytes() const override { return npu_->scratch_bytes() + cpu_->scratch_bytes(); }
  std::vector<FamilyUse> families_used() const override { return npu_->families_used(); }

 private:
  std::shared_ptr<detail::InFlight> begin(const detail::Product& product, Caller caller) {
    const Index columns = product.shape().n;
    const Index on_npu = npu_columns(product.shape(), caller);
    return run_beside(*npu_, on_npu > 0 ? npu_->submit(columns_of(product, 0, on_npu)) : nullptr, [&] {
      if (on_npu < columns) cpu_->multiply(columns_of(product, on_npu, columns - on_npu));
    });
  }

  // A shape's first product settles its split, so that its bits never change.
  Index npu_columns(Shape shape, Caller caller) {
    const Index block_columns = settings.design.block().n;
    if (settings.npu_share != automatic_share)
      return columns_for_share(settings.npu_share.value_or(1), shape.n, block_columns);
    const std::scoped_lock lock(mutex_);
    if (const auto known = choices_.find(shape); known != choices_.end()) return known->second;
    if (shape.flops() < least_flops_worth_sharing) return 0;
    return choices_.emplace(shape, best_columns(shape.n, block_columns, rates().costs_of(shape), caller))
        .first->second;
  }

  const Rates& rates() {
    if (rates_) return *rates_;
    const Counters before{cpu_->counters().cpu, npu_->counters().npu};
    const double padding_before = npu_->padding_flops();
    const Rates& measured = rates_.emplace(*npu_, *cpu_, rates_probe, Pass::forward, rates_probe_runs);
    probes_ = {detail::since(before.cpu, cpu_->counters().cpu),
               detail::since(before.npu, npu_->counters().npu)};
    probes_padding_flops_ = npu_->padding_flops() - padding_before;
    return measured;
  }

  const std::shared_ptr<detail::Engine> npu_;
  const std::shared_ptr<detail::Engine> cpu_;
  mutable std::mutex mutex_;  // for what follows
  std::optional<Rates> rates_;
  Counters probes_;  // what measuring the rates added to the sides' counters
  double probes_padding_flops_ = 0;
  std::map<Shape, Index> choices_;
};

}  // namespace

std::shared_ptr<detail::Engine> make_engine(std::shared_ptr<detail::Engine> npu, double share) {
  return std::make_shared<SharedEngine>(std::move(npu), share);
}

}  // namespace xdna_gemm::shared
