#include "model/parameters.hpp"

#include <algorithm>

namespace finetune {

// Cuts a model's tensors off the front of the arrays, and lists them. Without arrays it only counts.
class Parameters::Carver {
 public:
  Carver(Parameters& whole, Packer pack)
      : whole_(whole), pack_(std::move(pack)), layout_(whole.layout_), config_(layout_.config) {}

  void carve() {
    whole_.token_embedding = table(config_.token_embedding, config_.vocabulary, config_.padded_vocabulary);
    if (!config_.position_embedding.empty())
      whole_.position_embedding = table(config_.position_embedding, config_.positions, config_.positions);
    for (const BlockDescription& described : config_.blocks) whole_.blocks.push_back(block(described));
    whole_.final_norm = norm("", config_.final_norm, config_.channels);
    const Weight output = config_.ties_head ? whole_.token_embedding
                                            : table(head_name, config_.vocabulary, config_.padded_vocabulary);
    whole_.head = whole_.linears.emplace_back(head(output));
    if (!layout_.lora || layout_.lora->tokens.empty()) return;
    whole_.token_rows = take(std::ssize(layout_.lora->tokens), config_.channels);
    whole_.tensors_.push_back(
        {fmt::format("base_model.model.{}.token_adapter.trainable_tokens_delta", head_module(config_)),
         whole_.token_rows});
  }

 private:
  Linear head(const Weight& weight) const {
    return {whole_.linears.size(), {{head_name, {0, config_.padded_vocabulary}}}, weight};
  }

  // Checkpoints hold a fingerprint of the tensors in this order.
  Block block(const BlockDescription& of) {
    const std::string prefix = of.name + ".";
    return {norm(prefix, of.attention_norm, config_.channels),
            linear(prefix, of.qkv),
            norm(prefix, of.query_norm, of.attention.head_channels),
            norm(prefix, of.key_norm, of.attention.head_channels),
            linear(prefix, of.attention_projection),
            norm(prefix, of.attention_output_norm, config_.channels),
            norm(prefix, of.mlp_norm, config_.channels),
            linear(prefix, of.fc),
            linear(prefix, of.mlp_projection),
            norm(prefix, of.mlp_output_norm, config_.channels)};
  }

  MatrixView<float> take(Index rows, Index cols) {
    const Index start = std::exchange(whole_.count_.wide, whole_.count_.wide + rows * cols);
    float* const data = whole_.wide_.bytes() > 0 ? whole_.wide_.data<float>() + start : nullptr;
    return whole_.matrices_.emplace_back(xdna_gemm::row_major(data, rows, cols));
  }

  Weight weight(Index rows, Index cols, bool packs) {
    if (!packs) return {take(rows, cols)};
    whole_.count_.packed += rows * cols;
    return {xdna_gemm::row_major<float>(nullptr, rows, cols)};
  }

  // Of a dense matrix that may have no data.
  static MatrixView<float> part_of(MatrixView<float> whole, Stretch rows) {
    return xdna_gemm::row_major(whole.data != nullptr ? &whole(rows.begin, 0) : nullptr, rows.size(),
                                whole.cols);
  }

  Weight table(const std::string& module, Index rows, Index padded_rows) {
    if (layout_.lora) return {};
    Weight padded = weight(padded_rows, config_.channels, layout_.packing.tables);
    const NamedTensor stored{config_.tensor_name(module), part_of(padded.wide, {0, rows}), false,
                             (padded_rows - rows) * config_.channels};
    if (!layout_.packing.tables) whole_.tensors_.push_back(stored);
    if (layout_.packing.tables && pack_)
      padded.packed = whole_.packed.emplace_back(pack_(head(padded), {&stored, 1}));
    return padded;
  }

  static std::span<float> span_of(MatrixView<float> dense) {
    return {dense.data, static_cast<std::size_t>(dense.data != nullptr ? dense.rows * dense.cols : 0)};
  }

  std::span<float> vector(const std::string& name, Index size) {
    if (layout_.lora) return {};
    return span_of(whole_.tensors_.emplace_back(NamedTensor{name, take(1, size), true}).values);
  }

  Norm norm(const std::string& prefix, const xdna_gemm::NormDescription& of, Index size) {
    if (of.kind == NormKind::none) return {};
    Norm carved{whole_.norms.size(), of.kind, vector(config_.tensor_name(prefix + of.name), size)};
    if (of.kind == NormKind::layer) carved.bias = vector(config_.tensor_name(prefix + of.name, "bias"), size);
    return whole_.norms.emplace_back(carved);
  }

  Linear linear(const std::string& prefix, const xdna_gemm::LinearDescription& of) {
    Linear layer{whole_.linears.size()};
    for (Index first = 0; const auto& [name, out] : of.modules) {
      layer.modules.push_back({prefix + name, {first, first + out}});
      first += out;
    }
    if (layout_.lora) {
      for (Module& module : layer.modules) adapt(module, of.in, *layout_.lora);
      return whole_.linears.emplace_back(layer);
    }
    layer.weight = weight(of.out(), of.in, layout_.packing.blocks);
    const MatrixView<float> bias = of.has_bias ? take(1, of.out()) : MatrixView<float>();
    layer.bias = span_of(bias);
    std::vector<NamedTensor> to_pack;
    for (const Module& module : layer.modules) {
      const MatrixView<float> wide = part_of(layer.weight.wide, module.rows);
      (layout_.packing.blocks ? to_pack : whole_.tensors_)
          .push_back(
              {config_.tensor_name(module.name), config_.stores_transposed ? wide.transposed() : wide});
      if (!of.has_bias) continue;
      float* const own_bias = part_of(bias.transposed(), module.rows).data;
      whole_.tensors_.push_back({config_.tensor_name(module.name, "bias"),
                                 xdna_gemm::row_major(own_bias, 1, module.rows.size()), true});
    }
    if (layout_.packing.blocks && pack_)
      layer.weight.packed = whole_.packed.emplace_back(pack_(layer, to_pack));
    return whole_.linears.emplace_back(layer);
  }

  void adapt(Module& module, Index in, const Lora& lora) {
    if (!lora.adapts(module.name)) return;
    const auto matrix = [&](char letter, Index rows, Index cols) {
      const std::string name = fmt::format("base_model.model.{}.lora_{}.weight", module.name, letter);
      return whole_.tensors_.emplace_back(NamedTensor{name, take(rows, cols)}).values;
    };
    module.lora_a = matrix('A', lora.rank, in);
    module.lora_b = matrix('B', module.rows.size(), lora.rank);
  }

  Parameters& whole_;
  Packer pack_;
  const Layout& layout_;
  const Config& config_;
};

Parameters::Parameters(Layout layout, Unallocated /*only to count*/, const Packer& pack)
    : layout_(std::move(layout)) {
  Carver(*this, pack).carve();
}

Parameters::Parameters(const Layout& layout, const Packer& pack) : layout_(layout) {
  const Index wide = count(layout).wide;
  std::fill_n(wide_.reserve<float>(wide), wide, 0.0F);
  Carver(*this, pack).carve();
}

Parameters::Count Parameters::count(const Layout& layout, const Packer& pack) {
  return Parameters(layout, Unallocated{}, pack).count_;
}

std::string Parameters::embedding_name(const Config& config) {
  return config.tensor_name(config.token_embedding);
}

std::string Parameters::head_module(const Config& config) {
  return config.ties_head ? config.token_embedding : head_name;
}

std::vector<std::string> Parameters::linear_names(const Config& config) {
  const Parameters unallocated(config, Unallocated{});
  std::vector<std::string> names;
  for (const Linear& layer : unallocated.linears)
    std::ranges::transform(layer.modules, std::back_inserter(names), &Module::name);
  return names;
}

std::vector<std::string> Parameters::block_linear_names(const Config& config) {
  std::vector<std::string> names = linear_names(config);
  names.pop_back();
  return names;
}

}  // namespace finetune
