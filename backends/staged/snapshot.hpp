// A PackedMatrix for the NPU: a rounded snapshot, which its engine keeps.
#pragma once

#include "backends/staged/host.hpp"
#include "src/front/engine.hpp"

namespace xdna_gemm::staged {

class Snapshot : public detail::PackedOperand {
 public:
  Snapshot(Index k, Index n, detail::Engine& engine)
      : PackedOperand(k, n), engine_(engine), columns_(n, k), kept_(engine.keep(columns_)) {}

  void fill(InputView b) override {
    Host(engine_.settings.target, engine_.settings.threads).pack(b, columns_.transposed());
    engine_.refresh(columns_);
  }

  InputView view() const { return columns_.transposed(); }

 private:
  detail::Engine& engine_;
  Matrix<Bf16> columns_;
  std::shared_ptr<detail::KeptOperand> kept_;
};

}  // namespace xdna_gemm::staged
