// A value for each of a model's or an adapter's parameters: the weights, their gradients or an optimiser's
// moments.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/config.hpp"
#include "model/lora.hpp"
#include "support/buffer.hpp"

namespace finetune {

// Held in f32 or, if it is frozen, perhaps in bf16. The other view has no data.
struct Weight {
  MatrixView<float> wide;
  MatrixView<Bf16> narrow;

  bool is_narrow() const { return narrow.data != nullptr; }
  InputView view() const { return is_narrow() ? InputView(narrow) : InputView(wide); }
};

struct Linear {
  std::size_t id = 0;     // its place in Parameters::linears
  std::string name;       // as Transformers names the module
  Weight weight;          // [out, in]
  std::span<float> bias;  // [out], or none

  // An adapter has these instead, if it adapts the layer.
  MatrixView<float> lora_a;  // [rank, in]
  MatrixView<float> lora_b;  // [out, rank]
};

struct Norm {
  std::size_t id = 0;  // its place in Parameters::norms
  std::span<float> gain;
  std::span<float> bias;  // LayerNorm has one, and RMSNorm has none
};

// Each architecture leaves some of these empty.
struct Block {
  Norm attention_norm;
  Linear qkv;
  Linear query;
  Linear key;
  Linear value;
  Norm query_norm;
  Norm key_norm;
  Linear attention_projection;
  Norm mlp_norm;
  Linear fc;
  Linear gate;
  Linear up;
  Linear mlp_projection;
};

// A parameter as a Hugging Face checkpoint has it. GPT-2's store linear weights as [in, out], so such a view
// is a transposed one.
struct NamedTensor {
  std::string name;  // such as "h.0.attn.c_attn.weight": GPT-2's lack the "transformer." prefix
  Weight values;
  bool is_vector = false;  // one dimension in a file, and one row here
};

// Which matrices are held in bf16. Those of the blocks are read only by products, which may round them
// anyway.
enum class Narrow { none, blocks, all };

struct Layout {
  Layout(const Config& model, Narrow in_bf16 = Narrow::none) : config(model), narrow(in_bf16) {}
  Layout(const Config& model, Lora adapter) : config(model), lora(std::move(adapter)) {}

  Config config;
  Narrow narrow = Narrow::none;
  std::optional<Lora> lora;  // if set, only the adapter's matrices are held
};

class Parameters {
 public:
  struct Count {
    Index wide = 0;
    Index narrow = 0;

    Index total() const { return wide + narrow; }
    double bytes() const { return 4.0 * static_cast<double>(wide) + 2.0 * static_cast<double>(narrow); }
  };

  // All zeros.
  explicit Parameters(const Layout& layout);

  // None of these allocates the values.
  static Count count(const Layout& layout);
  static std::vector<std::string> linear_names(const Config& config);  // the head's is last
  static std::vector<std::string> block_linear_names(const Config& config);

  const Layout& layout() const { return layout_; }
  const Config& config() const { return layout_.config; }
  const std::vector<NamedTensor>& tensors() const { return tensors_; }

  // As they lie in values(), end to end. A vector is one row.
  const std::vector<MatrixView<float>>& matrices() const { return matrices_; }

  // Every f32 tensor, and padding that stays zero.
  std::span<float> values() { return {wide_.data<float>(), static_cast<std::size_t>(count_.wide)}; }
  std::span<const float> values() const {
    return {wide_.data<float>(), static_cast<std::size_t>(count_.wide)};
  }
  std::span<const Bf16> narrow_values() const {
    return {narrow_.data<Bf16>(), static_cast<std::size_t>(count_.narrow)};
  }

  Weight token_embedding;     // [padded vocabulary, channels]
  Weight position_embedding;  // [positions, channels]; GPT-2's alone
  std::vector<Block> blocks;
  Norm final_norm;
  Linear head;  // its weight may be the token embedding

  // Those above again, by id.
  std::vector<Linear> linears;
  std::vector<Norm> norms;

 private:
  struct Unallocated {};
  class Carver;

  Parameters(Layout layout, Unallocated /*only to count*/);

  Layout layout_;
  Count count_;
  xdna_gemm::Buffer wide_;
  xdna_gemm::Buffer narrow_;
  std::vector<NamedTensor> tensors_;
  std::vector<MatrixView<float>> matrices_;
};

}  // namespace finetune
