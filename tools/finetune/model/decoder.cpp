#include "model/decoder.hpp"

#include <algorithm>

namespace finetune {

Decoder::Decoder(const Parameters& weights, const Backends& backends, const Parameters* adapter)
    : pass_(weights, adapter, backends),
      caches_(weights.blocks.size()),
      logits_(1, weights.config().padded_vocabulary) {
  pass_.linears.keep_weights(xdna_gemm::Changes::none);
}

void Decoder::rewind_for(std::span<const Token> tokens) {
  const std::span<const Token> cached = std::span(tokens_).first(length_);
  length_ = std::ranges::mismatch(cached, tokens.first(tokens.size() - 1)).in1 - cached.begin();
}

std::span<const float> Decoder::feed(std::span<const Token> tokens) {
  const Config& config = pass_.config;
  tokens_.resize(length_);
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  const Stretch sequence{0, std::ssize(tokens_)};
  const Index cached = pass_.keeps_keys(turned_length_, sequence.end) ? length_ : 0;
  pass_.begin(std::span(tokens_).subspan(cached), {&sequence, 1}, cached);
  for (Index block = 0; block < config.layers(); ++block) {
    caches_[block].shorten(cached);
    block_forward(pass_, block, qkv_.resize(pass_.tokens(), config.blocks[block].qkv.out()), unused_,
                  &caches_[block]);
  }
  const MatrixView<float> outputs = pass_.outputs(unused_.mlp_input);
  pass_.head_forward(rows_of(outputs, {outputs.rows - 1, outputs.rows}), logits_);
  pass_.weights.check_files_unchanged();
  turned_length_ = length_ = sequence.end;
  return logits_.values().first(config.vocabulary);
}

}  // namespace finetune
