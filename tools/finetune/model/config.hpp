// The sizes that make one GPT-2 differ from another. The defaults are the 124M model's.
#pragma once

#include "common.hpp"
#include "xdna_gemm/workload.hpp"

namespace gpt2 {

struct Config {
  Index layers = 12;
  Index heads = 12;  // divides channels
  Index channels = 768;
  Index mlp_channels = 3072;
  Index vocabulary = 50257;
  Index positions = 1024;  // the longest context
  float layer_norm_epsilon = 1e-5F;

  // The logits have this many columns, so that their GEMMs have the sizes that an NPU's plans are made for.
  Index padded_vocabulary() const {
    return xdna_gemm::Gpt2Shape{.vocabulary = vocabulary}.padded_vocabulary();
  }

  friend bool operator==(const Config&, const Config&) = default;
};

}  // namespace gpt2
