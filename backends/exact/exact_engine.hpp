// The `exact` backend: the bits that the design's arithmetic and plan would give on the NPU.
#pragma once

#include <memory>

#include "src/front/engine.hpp"

namespace xdna_gemm::exact {

std::shared_ptr<detail::Engine> make_engine(const detail::Settings& settings);

}  // namespace xdna_gemm::exact
