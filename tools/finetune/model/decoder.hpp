// The forward pass for generation: weights packed once, and a cache of each position's keys and values.
#pragma once

#include <span>
#include <vector>

#include "model/pass.hpp"

namespace finetune {

class Decoder {
 public:
  // The weights and the adapter must outlive the decoder, and not change.
  Decoder(const Parameters& weights, const Backends& backends, const Parameters* adapter = nullptr);

  // Appends one or more tokens, and returns the logits of the next: [vocabulary], valid until the next call.
  // Throws if the sequence would outgrow the model's positions.
  std::span<const float> feed(std::span<const Token> tokens);

  const Config& config() const { return pass_.config; }
  Index length() const { return length_; }

  // Keeps in the cache what `tokens` start with, but for their last, which is yet to give its logits.
  void rewind_for(std::span<const Token> tokens);

 private:
  Pass pass_;
  Saved unused_;
  Activation qkv_;
  std::vector<KeyCache> caches_;  // for each block
  std::vector<Token> tokens_;     // the first length_ of them are in the caches
  Index length_ = 0;
  Index turned_length_ = 0;  // of the sequence for which the cached keys were turned
  Matrix<float> logits_;
};

}  // namespace finetune
