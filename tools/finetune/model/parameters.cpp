#include "model/parameters.hpp"

#include <algorithm>

namespace finetune {

// Cuts a model's tensors off the front of the arrays, and lists them. Without arrays it only counts.
class Parameters::Carver {
 public:
  explicit Carver(Parameters& whole) : whole_(whole), layout_(whole.layout_), config_(layout_.config) {}

  void carve() {
    whole_.token_embedding = table(config_.is_gpt2() ? "wte" : "model.embed_tokens", config_.vocabulary,
                                   config_.padded_vocabulary());
    if (config_.is_gpt2()) whole_.position_embedding = table("wpe", config_.positions, config_.positions);
    for (Index layer = 0; layer < config_.layers; ++layer) {
      whole_.blocks.push_back(config_.is_gpt2() ? gpt2_block(fmt::format("h.{}.", layer))
                                                : llama_block(fmt::format("model.layers.{}.", layer)));
    }
    whole_.final_norm = norm(config_.is_gpt2() ? "ln_f" : "model.norm", config_.channels);
    const Weight output = config_.ties_head
                              ? whole_.token_embedding
                              : table("lm_head", config_.vocabulary, config_.padded_vocabulary());
    whole_.head = whole_.linears.emplace_back(Linear{whole_.linears.size(), "lm_head", output});
  }

 private:
  Block gpt2_block(const std::string& prefix) {
    const Index c = config_.channels;
    return {.attention_norm = norm(prefix + "ln_1", c),
            .qkv = linear(prefix + "attn.c_attn", c, 3 * c, true),
            .attention_projection = linear(prefix + "attn.c_proj", c, c, true),
            .mlp_norm = norm(prefix + "ln_2", c),
            .fc = linear(prefix + "mlp.c_fc", c, config_.mlp_channels, true),
            .mlp_projection = linear(prefix + "mlp.c_proj", config_.mlp_channels, c, true)};
  }

  Block llama_block(const std::string& prefix) {
    const Index c = config_.channels;
    const Index wide = config_.mlp_channels;
    const std::string attention = prefix + "self_attn.";
    const auto head_norm = [&](const char* name) {
      return config_.normalises_heads() ? norm(attention + name, config_.head_channels) : Norm{};
    };
    return {.attention_norm = norm(prefix + "input_layernorm", c),
            .query = linear(attention + "q_proj", c, config_.query_channels(), config_.has_qkv_bias),
            .key = linear(attention + "k_proj", c, config_.key_channels(), config_.has_qkv_bias),
            .value = linear(attention + "v_proj", c, config_.key_channels(), config_.has_qkv_bias),
            .query_norm = head_norm("q_norm"),
            .key_norm = head_norm("k_norm"),
            .attention_projection =
                linear(attention + "o_proj", config_.query_channels(), c, config_.has_projection_bias),
            .mlp_norm = norm(prefix + "post_attention_layernorm", c),
            .gate = linear(prefix + "mlp.gate_proj", c, wide, config_.has_mlp_bias),
            .up = linear(prefix + "mlp.up_proj", c, wide, config_.has_mlp_bias),
            .mlp_projection = linear(prefix + "mlp.down_proj", wide, c, config_.has_mlp_bias)};
  }

  template <class T>
  static MatrixView<T> take(const xdna_gemm::Buffer& array, Index& used, Index rows, Index cols) {
    const Index start = std::exchange(used, used + rows * cols);
    return xdna_gemm::row_major(array.bytes() > 0 ? array.data<T>() + start : nullptr, rows, cols);
  }

  Weight take(Index rows, Index cols, bool narrow = false) {
    if (narrow) return {.narrow = take<Bf16>(whole_.narrow_, whole_.count_.narrow, rows, cols)};
    return {whole_.matrices_.emplace_back(take<float>(whole_.wide_, whole_.count_.wide, rows, cols))};
  }

  Weight table(const std::string& name, Index rows, Index padded_rows) {
    if (layout_.lora) return {};
    const Weight padded = take(padded_rows, config_.channels, layout_.narrow == Narrow::all);
    Weight stored = padded;
    stored.wide.rows = stored.narrow.rows = rows;
    whole_.tensors_.push_back({name + ".weight", stored});
    return padded;
  }

  std::span<float> vector(const std::string& name, Index size) {
    if (layout_.lora) return {};
    float* const data = whole_.tensors_.emplace_back(NamedTensor{name, take(1, size), true}).values.wide.data;
    return {data, static_cast<std::size_t>(data != nullptr ? size : 0)};
  }

  Norm norm(const std::string& name, Index size) {
    return whole_.norms.emplace_back(
        Norm{whole_.norms.size(), vector(name + ".weight", size),
             config_.is_gpt2() ? vector(name + ".bias", size) : std::span<float>()});
  }

  Linear linear(const std::string& name, Index in, Index out, bool has_bias) {
    Linear layer{whole_.linears.size(), config_.is_gpt2() ? "transformer." + name : name};
    if (!layout_.lora) {
      layer.weight = take(out, in, layout_.narrow != Narrow::none);
      const Weight turned{layer.weight.wide.transposed(), layer.weight.narrow.transposed()};
      whole_.tensors_.push_back({name + ".weight", config_.is_gpt2() ? turned : layer.weight});
      if (has_bias) layer.bias = vector(name + ".bias", out);
    } else if (layout_.lora->adapts(layer.name)) {
      const auto matrix = [&](char letter, Index rows, Index cols) {
        const std::string stored_name = fmt::format("base_model.model.{}.lora_{}.weight", layer.name, letter);
        return whole_.tensors_.emplace_back(NamedTensor{stored_name, take(rows, cols)}).values.wide;
      };
      layer.lora_a = matrix('A', layout_.lora->rank, in);
      layer.lora_b = matrix('B', out, layout_.lora->rank);
    }
    return whole_.linears.emplace_back(layer);
  }

  Parameters& whole_;
  const Layout& layout_;
  const Config& config_;
};

Parameters::Parameters(Layout layout, Unallocated /*only to count*/) : layout_(std::move(layout)) {
  Carver(*this).carve();
}

Parameters::Parameters(const Layout& layout) : layout_(layout) {
  const auto [wide, narrow] = count(layout);
  std::fill_n(wide_.reserve<float>(wide), wide, 0.0F);
  std::fill_n(narrow_.reserve<Bf16>(narrow), narrow, Bf16{});
  Carver(*this).carve();
}

Parameters::Count Parameters::count(const Layout& layout) { return Parameters(layout, {}).count_; }

std::vector<std::string> Parameters::linear_names(const Config& config) {
  const Parameters unallocated(config, {});
  std::vector<std::string> names(unallocated.linears.size());
  std::ranges::transform(unallocated.linears, names.begin(), &Linear::name);
  return names;
}

std::vector<std::string> Parameters::block_linear_names(const Config& config) {
  std::vector<std::string> names = linear_names(config);
  names.pop_back();
  return names;
}

}  // namespace finetune
