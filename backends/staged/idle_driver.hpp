// A driver whose launches compute nothing, for timing the host. Its syncs flush the cache, as the xrt
// backend's do.
#pragma once

#include <memory>

#include "backends/staged/driver.hpp"

namespace xdna_gemm::staged {

// What a launch's start and end take. By default, no time.
class Pace {
 public:
  virtual ~Pace() = default;
  virtual void start(Shape /*launch*/) {}
  virtual void wait() {}
};

std::unique_ptr<Driver> make_idle_driver(std::shared_ptr<Pace> pace = std::make_shared<Pace>());

}  // namespace xdna_gemm::staged
