#include "model/decoder.hpp"

namespace finetune {

Decoder::Decoder(const Parameters& weights, const Backends& backends, const Parameters* adapter)
    : pass_(weights, adapter, backends),
      caches_(weights.blocks.size()),
      logits_(1, weights.config().padded_vocabulary()) {
  pass_.linears.pack_weights();
}

std::span<const float> Decoder::feed(std::span<const Token> tokens) {
  const Config& config = pass_.config;
  const Stretch sequence{0, length_ + std::ssize(tokens)};
  pass_.begin(tokens, {&sequence, 1}, length_);
  for (std::size_t block = 0; block < caches_.size(); ++block) {
    caches_[block].resize(sequence.end * config.qkv_channels());
    const auto qkv = xdna_gemm::row_major(caches_[block].data(), sequence.end, config.qkv_channels());
    block_code(config).forward(pass_, pass_.weights.blocks[block], qkv, unused_);
  }
  const MatrixView<float> outputs = pass_.normalised(pass_.weights.final_norm, unused_.mlp_input);
  pass_.head_forward(rows_of(outputs, {outputs.rows - 1, outputs.rows}), logits_);
  length_ = sequence.end;
  return logits_.values().first(config.vocabulary);
}

}  // namespace finetune
