#include "model/decoder.hpp"

#include "model/embedding.hpp"
#include "model/loops.hpp"

namespace gpt2 {

Decoder::Decoder(const Parameters& weights, const xdna_gemm::Context& context)
    : weights_(weights),
      context_(context),
      attention_(weights.config().heads, context),
      unembedding_(context.pack(weights.token_embedding.transposed())),
      logits_(1, weights.token_embedding.rows) {
  const auto pack = [&](const Linear& linear) { return context.pack(linear.weight.transposed()); };
  for (const Block& block : weights.blocks) {
    layers_.push_back({pack(block.qkv), pack(block.attention_projection), pack(block.fc),
                       pack(block.mlp_projection),
                       Matrix<float>(weights.config().positions, block.qkv.weight.rows)});
  }
}

std::span<const float> Decoder::feed(std::span<const Token> tokens) {
  const Config& config = weights_.config();
  const Index count = std::ssize(tokens);
  const auto normalised = [&](MatrixView<const float> x, const Norm& norm) -> const Matrix<float>& {
    layer_norm(x, norm, config.layer_norm_epsilon, normalised_, context_.threads());
    return normalised_.output;
  };

  embed(weights_, tokens, count, length_, residual_);
  resize(attended_, count, config.channels);
  resize(hidden_, count, config.mlp_channels);
  for (Index index = 0; index < config.layers; ++index) {
    const Block& block = weights_.blocks[index];
    Layer& layer = layers_[index];
    const MatrixView<float> qkv = layer.cache.view().block(0, 0, length_ + count, layer.cache.cols());

    context_.gemm(normalised(residual_, block.attention_norm), layer.qkv,
                  qkv.block(length_, 0, count, qkv.cols), {.bias = block.qkv.bias});
    attention_.forward(qkv, qkv.rows, attended_, length_);
    context_.gemm(attended_, layer.attention_projection, residual_,
                  {.beta = 1, .bias = block.attention_projection.bias});

    context_.gemm(normalised(residual_, block.mlp_norm), layer.fc, hidden_,
                  {.bias = block.fc.bias, .activation = xdna_gemm::Activation::gelu});
    context_.gemm(hidden_, layer.mlp_projection, residual_, {.beta = 1, .bias = block.mlp_projection.bias});
  }
  const MatrixView<const float> last = residual_.view().block(count - 1, 0, 1, config.channels);
  context_.gemm(normalised(last, weights_.final_norm), unembedding_, logits_);
  length_ += count;
  return logits_.values().first(config.vocabulary);
}

}  // namespace gpt2
