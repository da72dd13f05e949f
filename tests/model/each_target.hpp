#pragma once

#include <doctest/doctest.h>

#include <string>

#include "model/rows.hpp"
#include "xdna_gemm/context.hpp"

namespace finetune::test {

// Calls `check` with the model's kernels on each instruction set of this CPU, and leaves the best in use.
template <class Check>
void for_each_target(const Check& check) {
  const auto targets = xdna_gemm::cpu_targets();
  for (const auto& target : targets) {
    INFO(std::string(target));
    rows::use_target(target);
    check();
  }
  rows::use_target(targets.front());
}

}  // namespace finetune::test
