#include "model/parameters.hpp"

#include <algorithm>

namespace finetune {

// Cuts a model's tensors off the front of the arrays, and lists them. Without arrays it only counts.
class Parameters::Carver {
 public:
  Carver(Parameters& whole, Packer pack)
      : whole_(whole), pack_(std::move(pack)), layout_(whole.layout_), config_(layout_.config) {}

  void carve() {
    whole_.token_embedding = table(embedding_name(config_), config_.vocabulary, config_.padded_vocabulary());
    if (config_.is_gpt2())
      whole_.position_embedding = table("wpe.weight", config_.positions, config_.positions);
    for (Index layer = 0; layer < config_.layers; ++layer) {
      whole_.blocks.push_back(config_.is_gpt2() ? gpt2_block(fmt::format("h.{}.", layer))
                                                : llama_block(fmt::format("model.layers.{}.", layer)));
    }
    whole_.final_norm = norm(config_.is_gpt2() ? "ln_f" : "model.norm", config_.channels);
    const Weight output = config_.ties_head
                              ? whole_.token_embedding
                              : table("lm_head.weight", config_.vocabulary, config_.padded_vocabulary());
    whole_.head = whole_.linears.emplace_back(head(output));
    if (!layout_.lora || layout_.lora->tokens.empty()) return;
    whole_.token_rows = take(std::ssize(layout_.lora->tokens), config_.channels);
    whole_.tensors_.push_back(
        {fmt::format("base_model.model.{}.token_adapter.trainable_tokens_delta", head_module(config_)),
         whole_.token_rows});
  }

 private:
  struct Part {
    std::string name;
    Index out;
  };

  Linear head(const Weight& weight) const {
    return {whole_.linears.size(), {{head_name, {0, config_.padded_vocabulary()}}}, weight};
  }

  Block gpt2_block(const std::string& prefix) {
    const Index c = config_.channels;
    return {.attention_norm = norm(prefix + "ln_1", c),
            .qkv = linear({{prefix + "attn.c_attn", 3 * c}}, c, true),
            .attention_projection = linear({{prefix + "attn.c_proj", c}}, c, true),
            .mlp_norm = norm(prefix + "ln_2", c),
            .fc = linear({{prefix + "mlp.c_fc", config_.mlp_channels}}, c, true),
            .mlp_projection = linear({{prefix + "mlp.c_proj", c}}, config_.mlp_channels, true)};
  }

  Block llama_block(const std::string& prefix) {
    const Index c = config_.channels;
    const Index wide = config_.mlp_channels;
    const std::string attention = prefix + "self_attn.";
    const auto head_norm = [&](const char* name) {
      return config_.normalises_heads() ? norm(attention + name, config_.head_channels) : Norm{};
    };
    return {.attention_norm = norm(prefix + "input_layernorm", c),
            .qkv = linear({{attention + "q_proj", config_.query_channels()},
                           {attention + "k_proj", config_.key_channels()},
                           {attention + "v_proj", config_.key_channels()}},
                          c, config_.has_qkv_bias),
            .query_norm = head_norm("q_norm"),
            .key_norm = head_norm("k_norm"),
            .attention_projection =
                linear({{attention + "o_proj", c}}, config_.query_channels(), config_.has_projection_bias),
            .mlp_norm = norm(prefix + "post_attention_layernorm", c),
            .fc = linear({{prefix + "mlp.gate_proj", wide}, {prefix + "mlp.up_proj", wide}}, c,
                         config_.has_mlp_bias),
            .mlp_projection = linear({{prefix + "mlp.down_proj", c}}, wide, config_.has_mlp_bias)};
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

  Weight table(const std::string& name, Index rows, Index padded_rows) {
    if (layout_.lora) return {};
    Weight padded = weight(padded_rows, config_.channels, layout_.packing.tables);
    const NamedTensor stored{name, part_of(padded.wide, {0, rows}), false,
                             (padded_rows - rows) * config_.channels};
    if (!layout_.packing.tables) whole_.tensors_.push_back(stored);
    if (layout_.packing.tables && pack_) padded.packed = pack_(head(padded), {&stored, 1});
    return padded;
  }

  static std::span<float> span_of(MatrixView<float> dense) {
    return {dense.data, static_cast<std::size_t>(dense.data != nullptr ? dense.rows * dense.cols : 0)};
  }

  std::span<float> vector(const std::string& name, Index size) {
    if (layout_.lora) return {};
    return span_of(whole_.tensors_.emplace_back(NamedTensor{name, take(1, size), true}).values);
  }

  Norm norm(const std::string& name, Index size) {
    return whole_.norms.emplace_back(
        Norm{whole_.norms.size(), vector(name + ".weight", size),
             config_.is_gpt2() ? vector(name + ".bias", size) : std::span<float>()});
  }

  Linear linear(const std::vector<Part>& parts, Index in, bool has_bias) {
    Linear layer{whole_.linears.size()};
    Index out = 0;
    for (const Part& part : parts) {
      layer.modules.push_back(
          {config_.is_gpt2() ? "transformer." + part.name : part.name, {out, out + part.out}});
      out += part.out;
    }
    if (layout_.lora) {
      for (Module& module : layer.modules) adapt(module, in, *layout_.lora);
      return whole_.linears.emplace_back(layer);
    }
    layer.weight = weight(out, in, layout_.packing.blocks);
    const MatrixView<float> bias = has_bias ? take(1, out) : MatrixView<float>();
    layer.bias = span_of(bias);
    std::vector<NamedTensor> to_pack;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const Stretch rows = layer.modules[i].rows;
      const MatrixView<float> wide = part_of(layer.weight.wide, rows);
      (layout_.packing.blocks ? to_pack : whole_.tensors_)
          .push_back({parts[i].name + ".weight", config_.is_gpt2() ? wide.transposed() : wide});
      if (!has_bias) continue;
      whole_.tensors_.push_back(
          {parts[i].name + ".bias",
           xdna_gemm::row_major(bias.data != nullptr ? bias.data + rows.begin : nullptr, 1, rows.size()),
           true});
    }
    if (layout_.packing.blocks && pack_) layer.weight.packed = pack_(layer, to_pack);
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

Parameters::Parameters(Layout layout, Unallocated /*only to count*/) : layout_(std::move(layout)) {
  Carver(*this, {}).carve();
}

Parameters::Parameters(const Layout& layout, const Packer& pack) : layout_(layout) {
  const Index wide = count(layout).wide;
  std::fill_n(wide_.reserve<float>(wide), wide, 0.0F);
  Carver(*this, pack).carve();
}

Parameters::Count Parameters::count(const Layout& layout) { return Parameters(layout, Unallocated{}).count_; }

std::string Parameters::embedding_name(const Config& config) {
  return config.is_gpt2() ? "wte.weight" : "model.embed_tokens.weight";
}

std::string Parameters::head_module(const Config& config) {
  return !config.ties_head ? head_name : config.is_gpt2() ? "transformer.wte" : "model.embed_tokens";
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
