// What a backend implements. The front end has checked every argument and settled empty products.
#pragma once

#include <cstddef>
#include <memory>

#include "src/front/output.hpp"
#include "src/front/settings.hpp"
#include "src/front/tally.hpp"

namespace xdna_gemm::detail {

// A backend's own form of a K x N matrix B.
class PackedOperand {
 public:
  PackedOperand(Index k, Index n) : rows(k), cols(n) {}
  virtual ~PackedOperand() = default;

  // `b` is rows x cols, and not empty.
  virtual void fill(InputView b) = 0;

  const Index rows;
  const Index cols;
};

// What a backend has converted of a caller's matrix.
class KeptOperand {
 public:
  virtual ~KeptOperand() = default;
};

// M, K and N are at least 1.
struct Product {
  InputView a;
  InputView b;  // unless packed
  const PackedOperand* packed_b = nullptr;
  Output output;

  Shape shape() const { return {a.rows(), a.cols(), output.c.cols()}; }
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

  virtual Counters counters() const = 0;
  virtual std::vector<ShareChoice> share_choices() const { return {}; }
  virtual void keep_share_choices(std::span<const ShareChoice> /*choices*/) {}

  virtual std::unique_ptr<PackedOperand> make_packed(Index k, Index n) = 0;
  virtual std::shared_ptr<KeptOperand> keep(InputView /*matrix*/) { return nullptr; }
  virtual void refresh(InputView /*changed*/) {}
  virtual std::size_t scratch_bytes() const = 0;
  virtual std::vector<FamilyUse> families_used() const { return {}; }

  const Settings settings;
};

// Defined in backends/factory.cpp: the only way from src/ into backends/.
std::shared_ptr<Engine> make_engine(const Settings& settings);

}  // namespace xdna_gemm::detail
