#include "xdna_gemm/padding.hpp"

#include <map>
#include <mutex>

#include "backends/cpu/cpu_engine.hpp"
#include "backends/shared/portion.hpp"
#include "backends/shared/shared_engine.hpp"
#include "src/runtime/fork_guard.hpp"
#include "support/fail.hpp"

namespace xdna_gemm {
namespace {

// A few ragged rows would otherwise earn the CPU its own copy of every packed weight.
detail::Settings without_copies(detail::Settings settings) {
  settings.cache = std::make_shared<detail::OperandCache>(0, settings.threads, false);
  return settings;
}

// Gives another engine a product's corner, and computes the edges on the CPU meanwhile.
class TrimmingEngine final : public detail::Engine {
 public:
  TrimmingEngine(std::shared_ptr<detail::Engine> inner, PaddingLimits limits)
      : Engine(inner->settings),
        inner_(std::move(inner)),
        cpu_(cpu::make_engine(without_copies(settings))),
        limits_(limits) {}

  void multiply(const detail::Product& product) override {
    if (corner_of(product) == product.shape()) return inner_->multiply(product);
    if (const auto in_flight = submit(product)) wait(*in_flight);
  }

  std::shared_ptr<detail::InFlight> submit(const detail::Product& product) override {
    const Shape whole = product.shape();
    const Shape corner = corner_of(product);
    if (corner.m == 0) {
      cpu_->multiply(product);
      return nullptr;
    }
    detail::Product on_npu = product.block({}, corner);
    if (corner.k < whole.k) {
      cpu_->multiply(product.block({0, corner.k, 0}, {corner.m, whole.k - corner.k, corner.n}));
      on_npu.output.epilogue = {.alpha = product.output.epilogue.alpha, .beta = 1};
    }
    return shared::run_beside(*inner_, inner_->submit(on_npu), [&] {
      if (corner.n < whole.n)
        cpu_->multiply(product.block({0, 0, corner.n}, {corner.m, whole.k, whole.n - corner.n}));
      if (corner.m < whole.m)
        cpu_->multiply(product.block({corner.m, 0, 0}, {whole.m - corner.m, whole.k, whole.n}));
    });
  }

  Shape npu_corner(Shape whole) override {
    const std::scoped_lock lock(mutex_);
    if (const auto known = corners_.find(whole); known != corners_.end()) return known->second;
    return corners_[whole] = shared::choose_corner(whole, limits_, settings);
  }

  Counters counters() const override {
    Counters both = inner_->counters();
    const SideCounters edges = cpu_->counters().cpu;
    both.cpu.products += edges.products;
    both.cpu.flops += edges.flops;
    both.cpu.computing_seconds += edges.computing_seconds;
    return both;
  }

  void wait(detail::InFlight& product) override { inner_->wait(product); }
  void clear_way_for(const detail::Product& next) override { inner_->clear_way_for(next); }
  double padding_flops() const override { return inner_->padding_flops(); }
  std::vector<ShareChoice> share_choices() const override { return inner_->share_choices(); }
  void keep_share_choices(std::span<const ShareChoice> choices) override {
    inner_->keep_share_choices(choices);
  }
  std::size_t scratch_bytes() const override { return inner_->scratch_bytes() + cpu_->scratch_bytes(); }
  std::vector<FamilyUse> families_used() const override { return inner_->families_used(); }

 private:
  // The two sides can share a sum only in an f32 C, and with no activation.
  Shape corner_of(const detail::Product& product) {
    const Shape corner = npu_corner(product.shape());
    const bool holds_sums = product.output.is_linear() && product.output.c.type() == ElementType::f32;
    return corner.k == product.shape().k || holds_sums ? corner : Shape{};
  }

  const std::shared_ptr<detail::Engine> inner_;
  const std::shared_ptr<detail::Engine> cpu_;
  const PaddingLimits limits_;
  std::mutex mutex_;
  std::map<Shape, Shape> corners_;
};

}  // namespace

Context limit_padding(const Context& context, PaddingLimits limits) {
  for (const double limit : {limits.rows, limits.columns}) {
    if (!(limit >= 0 && limit <= 1))
      fail(ErrorCode::invalid_argument, "a limit on padding is {}, but must be from 0 to 1", limit);
  }
  if (context.backend() == Backend::cpu) return context;
  const ForkGuard whole;
  return detail::Engine::as_context(std::make_shared<TrimmingEngine>(detail::Engine::of(context), limits));
}

double padding_waste(const Context& context) {
  const ForkGuard whole;
  const double padding = detail::Engine::of(context)->padding_flops();
  return padding > 0 ? padding / (padding + context.counters().npu.flops) : 0;
}

NpuPortion npu_portion(const Context& context, Shape product) {
  check_shape(product);
  const ForkGuard whole;
  detail::Engine& engine = *detail::Engine::of(context);
  const bool uses_npu = context.backend() != Backend::cpu && product.flops() > 0;
  return shared::portion_of(product, uses_npu ? engine.npu_corner(product) : Shape{}, engine.settings);
}

}  // namespace xdna_gemm
