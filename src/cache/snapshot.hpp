// What a PackedMatrix owns: a matrix's values, rounded as every product of its context would round them
// first.
#pragma once

#include "src/front/engine.hpp"
#include "support/buffer.hpp"

namespace xdna_gemm::detail {

class Snapshot {
 public:
  // It lies as `matrix` does, by rows or by columns, so that filling it transposes nothing.
  Snapshot(std::shared_ptr<Engine> engine, InputView matrix);

  void fill(InputView matrix);
  InputView view() const { return values_; }
  const Engine* engine() const { return engine_.get(); }

 private:
  std::shared_ptr<Engine> engine_;  // first, since copies must go before their driver does
  Buffer memory_;
  OutputView values_;
  OperandCache::Held held_;
};

}  // namespace xdna_gemm::detail
