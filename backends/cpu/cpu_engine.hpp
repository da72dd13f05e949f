// The `cpu` backend: the contract at the CPU's best speed, with the CPU's own order of summation.
#pragma once

#include <memory>

#include "src/front/engine.hpp"

namespace xdna_gemm::cpu {

std::shared_ptr<detail::Engine> make_engine(const detail::Settings& settings);

}  // namespace xdna_gemm::cpu
