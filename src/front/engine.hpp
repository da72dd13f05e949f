// What a backend implements. The front end has checked every argument and settled empty products.
#pragma once

#include <atomic>
#include <cstddef>
#include <exception>
#include <memory>
#include <mutex>
#include <utility>

#include "src/front/output.hpp"
#include "src/front/settings.hpp"
#include "src/front/tally.hpp"

namespace xdna_gemm::detail {

// M, K and N are at least 1.
struct Product {
  InputView a;
  InputView b;
  Output output;

  Shape shape() const { return {a.rows(), a.cols(), output.c.cols()}; }

  Product block(Shape origin, Shape size) const {
    return {a.block(origin.m, origin.k, size.m, size.k), b.block(origin.k, origin.n, size.k, size.n),
            output.block(origin.m, origin.n, size.m, size.n)};
  }
};

// A product that an engine has begun, and finishes in wait() at the latest.
class InFlight {
 public:
  virtual ~InFlight() = default;
};

// Any number of threads may call an engine at once.
class Engine {
 public:
  explicit Engine(Settings resolved) : settings(std::move(resolved)) {}
  virtual ~Engine() = default;

  // For an engine that no options give, such as one over a benchmark's driver.
  static Context as_context(std::shared_ptr<Engine> engine) { return {std::move(engine), nullptr}; }
  static const std::shared_ptr<Engine>& of(const Context& context) { return context.engine_; }

  virtual void multiply(const Product& product) = 0;

  // Has read A and B when it returns. Null if the product is already complete.
  virtual std::shared_ptr<InFlight> submit(const Product& product) {
    multiply(product);
    return nullptr;
  }
  virtual void wait(InFlight& /*product*/) {}

  // Completes the products in flight that write what `next` touches, or read what it writes. Throws if one
  // failed.
  virtual void clear_way_for(const Product& /*next*/) {}

  // What of a product it offers to the NPU.
  virtual Shape npu_corner(Shape whole) { return whole; }

  virtual Counters counters() const = 0;
  virtual double padding_flops() const { return 0; }  // the NPU's, beside those of its counters
  virtual std::vector<ShareChoice> share_choices() const { return {}; }
  virtual void keep_share_choices(std::span<const ShareChoice> /*choices*/) {}

  virtual std::size_t scratch_bytes() const = 0;
  virtual std::vector<FamilyUse> families_used() const { return {}; }

  // The fault of a product whose handle was dropped waits here for the next call.
  void drop_fault(std::exception_ptr fault) {
    const std::scoped_lock lock(dropped_mutex_);
    if (!has_dropped_fault_.exchange(true)) dropped_fault_ = std::move(fault);
  }
  void throw_dropped_fault() {
    if (!has_dropped_fault_) return;
    const std::scoped_lock lock(dropped_mutex_);
    if (has_dropped_fault_.exchange(false)) std::rethrow_exception(std::exchange(dropped_fault_, nullptr));
  }

  const Settings settings;

 private:
  std::atomic<bool> has_dropped_fault_ = false;
  std::mutex dropped_mutex_;
  std::exception_ptr dropped_fault_;
};

// Defined in backends/factory.cpp: the only way from src/ into backends/.
std::shared_ptr<Engine> make_engine(const Settings& settings);

}  // namespace xdna_gemm::detail
