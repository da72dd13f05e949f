// A PackedMatrix on a staged backend: a rounded snapshot, and its parts in the array's own buffers once used.
#pragma once

#include <map>
#include <vector>

#include "backends/staged/driver.hpp"
#include "backends/staged/host.hpp"
#include "src/front/engine.hpp"

namespace xdna_gemm::staged {

class Array;

class ResidentWeights final : public detail::PackedOperand {
 public:
  struct Cut {
    Shape origin;  // M is 0 in both
    Shape size;
    friend bool operator==(const Cut&, const Cut&) = default;
  };
  // How a plan cuts B depends on A's rows too, so the parts are those of the latest plan.
  struct Parts {
    std::vector<Cut> cuts;              // by N, then by K
    std::vector<SharedBuffer> buffers;  // none, if locked memory ran out
    bool filled = false;
  };

  ResidentWeights(Index k, Index n, const Host& host) : PackedOperand(k, n), host_(host), columns_(n, k) {}

  void fill(InputView b) override {
    host_.pack(b, columns_.transposed());
    for (auto& [array, parts] : parts_) parts->filled = false;
  }

  InputView view() const { return columns_.transposed(); }

  // The caller holds the engine's lock.
  std::shared_ptr<Parts> parts_on(const Array& array) const {
    std::shared_ptr<Parts>& parts = parts_[&array];
    if (!parts) parts = std::make_shared<Parts>();
    return parts;
  }

 private:
  Host host_;
  Matrix<Bf16> columns_;
  mutable std::map<const Array*, std::shared_ptr<Parts>> parts_;
};

}  // namespace xdna_gemm::staged
