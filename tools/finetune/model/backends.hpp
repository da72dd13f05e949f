// Where each layer's products run.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "model/lora.hpp"
#include "xdna_gemm/context.hpp"

namespace finetune {

// On the CPU, with the instruction set of `like`.
inline xdna_gemm::Context cpu_context(const xdna_gemm::Context& like, xdna_gemm::Format format, int threads) {
  xdna_gemm::Design design = like.design();
  design.format = format;
  return xdna_gemm::Context({.backend = xdna_gemm::Backend::cpu,
                             .design = design,
                             .threads = threads,
                             .cpu_target = std::string(like.cpu_target())});
}

struct Backends {
  Backends(xdna_gemm::Context for_all) : main(std::move(for_all)) {}

  const xdna_gemm::Context& of(std::string_view layer) const {
    for (const auto& [pattern, context] : exceptions) {
      if (names_layer(pattern, layer)) return context;
    }
    return main;
  }

  xdna_gemm::Context main;
  std::vector<std::pair<std::string, xdna_gemm::Context>> exceptions;  // on the CPU; the first match counts
};

}  // namespace finetune
