// The memory that an NPU's copies of a model's weights take.
#pragma once

#include "model/config.hpp"
#include "xdna_gemm/context.hpp"

namespace finetune {

enum class Directions { forward, both };

inline bool makes_npu_copies(const xdna_gemm::Context& context) {
  return context.backend() == xdna_gemm::Backend::xrt || context.backend() == xdna_gemm::Backend::sim;
}

double npu_copy_bytes(const Config& config, const xdna_gemm::Context& context, Directions directions);

// The largest buffers of its products: those of a slice of the logits, and of their gradient.
double npu_buffer_bytes(const Config& config, const xdna_gemm::Context& context);

// A ContextOptions::cache_bytes with room for them all, unless the default has that.
std::optional<std::size_t> cache_bytes_for(const Config& config, const xdna_gemm::Design& design);

}  // namespace finetune
