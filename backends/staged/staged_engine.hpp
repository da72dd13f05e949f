// A backend made of a driver and the staging code. `sim` and `xrt` differ only in the driver.
#pragma once

#include <memory>

#include "backends/staged/driver.hpp"
#include "src/front/engine.hpp"

namespace xdna_gemm::staged {

// Without a manifest it runs the settings' design. It loads a context before it returns.
std::shared_ptr<detail::Engine> make_engine(const detail::Settings& settings, std::unique_ptr<Driver> driver);

}  // namespace xdna_gemm::staged
