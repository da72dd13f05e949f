// A value for each of a model's or an adapter's parameters: the weights, their gradients or an optimiser's
// moments.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/config.hpp"
#include "model/frozen_matrix.hpp"
#include "model/lora.hpp"
#include "support/buffer.hpp"
#include "xdna_gemm/context.hpp"

namespace finetune {

// Held in f32 or, if it is frozen, perhaps packed into bf16. `wide` then has its sizes but no data.
struct Weight {
  MatrixView<float> wide;
  std::shared_ptr<const FrozenMatrix> packed;

  bool is_packed() const { return packed != nullptr; }
  const Bf16* packed_values() const { return packed->view().data; }  // by rows
  InputView view() const { return is_packed() ? InputView(packed->view()) : InputView(wide); }
};

// What Transformers and PEFT call a layer.
struct Module {
  std::string name;
  Stretch rows;  // of its Linear's weight, and so columns of the output

  // Only in an adapter, and only if it adapts the module.
  MatrixView<float> lora_a;  // [rank, in]
  MatrixView<float> lora_b;  // [rows, rank]
};

// Modules that read the same input, such as Q, K and V, are stacked to make one product.
struct Linear {
  std::size_t id = 0;  // its place in Parameters::linears
  std::vector<Module> modules;
  Weight weight;          // [out, in]; an adapter has none
  std::span<float> bias;  // [out], or none
};

struct Norm {
  std::size_t id = 0;  // its place in Parameters::norms
  NormKind kind = NormKind::none;
  std::span<float> gain;
  std::span<float> bias;  // LayerNorm alone has one

  explicit operator bool() const { return kind != NormKind::none; }
};

// The values for a BlockDescription.
struct Block {
  Norm attention_norm;
  Linear qkv;
  Norm query_norm;
  Norm key_norm;
  Linear attention_projection;
  Norm attention_output_norm;
  Norm mlp_norm;
  Linear fc;
  Linear mlp_projection;
  Norm mlp_output_norm;
};

// A parameter as a Hugging Face checkpoint has it. GPT-2's store linear weights as [in, out], so such a view
// is a transposed one.
struct NamedTensor {
  std::string name;  // such as "h.0.attn.c_attn.weight": GPT-2's lack the "transformer." prefix
  MatrixView<float> values;
  bool is_vector = false;  // one dimension in a file, and one row here
  Index padding = 0;       // zeros that follow the values in memory
};

// Which frozen matrices are packed, and so rounded to bf16.
struct Packing {
  bool blocks = false;
  bool tables = false;  // the embeddings and the head
};

struct Layout {
  Layout(const Config& model, Packing frozen = {}) : config(model), packing(frozen) {}
  Layout(const Config& model, Lora adapter) : config(model), lora(std::move(adapter)) {}

  Config config;
  Packing packing;
  std::optional<Lora> lora;  // if set, only the adapter's matrices are held
};

class Parameters {
 public:
  struct Count {
    Index wide = 0;
    Index packed = 0;

    Index total() const { return wide + packed; }
    double bytes() const { return 4.0 * static_cast<double>(wide) + 2.0 * static_cast<double>(packed); }
  };

  // Supplies the [out, in] matrix of `layer`, from a tensor for each of its modules. Those have no data.
  using Packer = std::function<std::shared_ptr<const FrozenMatrix>(const Linear& layer,
                                                                   std::span<const NamedTensor> stored)>;

  // All zeros, but for the matrices that the layout packs, which `pack` supplies in turn.
  explicit Parameters(const Layout& layout, const Packer& pack = {});

  // None of these allocates the values.
  static Count count(const Layout& layout, const Packer& pack = {});
  static std::string embedding_name(const Config& config);
  static std::string head_module(
      const Config& config);  // the one that owns its weight, as Transformers names it
  static std::vector<std::string> linear_names(const Config& config);  // the head's is last
  static std::vector<std::string> block_linear_names(const Config& config);

  const Layout& layout() const { return layout_; }
  const Config& config() const { return layout_.config; }
  const std::vector<NamedTensor>& tensors() const { return tensors_; }  // those in f32

  // As they lie in values(), end to end. A vector is one row.
  const std::vector<MatrixView<float>>& matrices() const { return matrices_; }

  // Every f32 tensor, and padding that stays zero.
  std::span<float> values() { return {wide_.data<float>(), static_cast<std::size_t>(count_.wide)}; }
  std::span<const float> values() const {
    return {wide_.data<float>(), static_cast<std::size_t>(count_.wide)};
  }

  Weight token_embedding;     // [padded vocabulary, channels]
  Weight position_embedding;  // [positions, channels], if the model has one
  std::vector<Block> blocks;
  Norm final_norm;
  Linear head;                   // its weight may be the token embedding
  MatrixView<float> token_rows;  // [Lora::tokens, channels]; an adapter's alone

  // Those above again, by id.
  std::vector<Linear> linears;
  std::vector<Norm> norms;

  std::vector<std::shared_ptr<const FrozenMatrix>> packed;  // in the order in which they were supplied
  std::vector<std::shared_ptr<const WatchedFile>> mapped_files;

  // For the end of each pass.
  void check_files_unchanged() const {
    for (const auto& file : mapped_files) file->check_unchanged();
  }

 private:
  struct Unallocated {};
  class Carver;

  Parameters(Layout layout, Unallocated /*only to count*/, const Packer& pack = {});

  Layout layout_;
  Count count_;
  xdna_gemm::Buffer wide_;
  std::vector<NamedTensor> tensors_;
  std::vector<MatrixView<float>> matrices_;
};

}  // namespace finetune
