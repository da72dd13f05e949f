// The GEMMs of one training step, derived from the model's description. Attention's own small products are
// not among them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "xdna_gemm/export.h"
#include "xdna_gemm/model.hpp"
#include "xdna_gemm/shape.hpp"

namespace xdna_gemm {

// The defaults are GPT-2 small on a batch of 4 sequences of 64 tokens.
struct Gpt2Shape {
  Index layers = 12;
  Index channels = 768;
  Index vocabulary = 50257;
  Index tokens = 256;               // in one step: batch x context
  Index vocabulary_multiple = 128;  // 1 leaves the vocabulary unpadded
  Index mlp_channels = 0;           // 0 means 4 x channels
  Index heads = 0;                  // 0 means heads of 64 channels, or else one

  constexpr Index padded_vocabulary() const { return round_up(vocabulary, vocabulary_multiple); }
  friend bool operator==(const Gpt2Shape&, const Gpt2Shape&) = default;
};

struct NamedGpt2 {
  std::string_view name;  // as on Hugging Face, such as "gpt2-medium"
  Gpt2Shape shape;
};

XDNA_GEMM_API std::span<const NamedGpt2> gpt2_models();

// Throws for a name that gpt2_models() lacks.
XDNA_GEMM_API Gpt2Shape find_gpt2(std::string_view name);

// Throws if a figure is out of range.
XDNA_GEMM_API ModelDescription describe_gpt2(const Gpt2Shape& shape);

// With X as tokens x in, W as out x in, and Y as tokens x out:
enum class Pass {
  forward,  // Y = X W^T
  dx,       // dX = dY W
  dw,       // dW += dY^T X
};

struct Role {
  Layer layer{};
  Pass pass{};
  Index calls = 0;  // in one step
  friend bool operator==(const Role&, const Role&) = default;
};

struct WorkloadGemm {
  Shape shape = {};
  std::vector<Role> roles = {};
  Index calls = 0;  // in one step, over all its roles
  friend bool operator==(const WorkloadGemm&, const WorkloadGemm&) = default;
};

// Each distinct shape once: the forward pass's, then dX's, then dW's. Throws if a figure is out of range.
XDNA_GEMM_API std::vector<WorkloadGemm> training_workload(const Gpt2Shape& model = {});

// With LoRA the weights have no gradient, so there is no dW.
enum class Weights { trained, frozen };

inline constexpr Index max_head_slice_rows = 256;  // an NPU's block, and enough to repay converting the head

// The logits are large, so they exist for this many of the scored rows at a time, and then for the rest.
XDNA_GEMM_API Index head_slice_rows(const ModelDescription& model, Index scored, Weights weights);

// Just the products that the fine-tuner runs in a pass over so many tokens of text.
XDNA_GEMM_API std::vector<WorkloadGemm> training_workload(const ModelDescription& model, Index tokens,
                                                          Weights weights);

// The thin products of an adapter on every module but the head. They are too small for an NPU.
XDNA_GEMM_API std::vector<WorkloadGemm> lora_workload(const ModelDescription& model, Index tokens,
                                                      Index rank);

XDNA_GEMM_API std::string_view to_string(Layer layer);  // as the enumerator is spelt
XDNA_GEMM_API std::string_view to_string(Pass pass);    // "forward", "dX" or "dW"
XDNA_GEMM_API std::string to_string(const Role& role);  // such as "dX mlp_projection"

}  // namespace xdna_gemm
