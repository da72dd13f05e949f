// Low-rank adaptation: a layer's frozen W acts as W + (alpha / rank) B A.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "common.hpp"

namespace finetune {

// PEFT's rule: a layer is named in full, or by its last parts.
inline bool names_layer(std::string_view pattern, std::string_view layer) {
  return layer == pattern || (layer.ends_with(pattern) && layer[layer.size() - pattern.size() - 1] == '.');
}

struct Lora {
  Index rank = 8;
  double alpha = 16;
  std::vector<std::string> targets;
  std::vector<Token> tokens = {};  // those whose rows are trained too: see token_rows.hpp

  float scale() const { return static_cast<float>(alpha / static_cast<double>(rank)); }

  bool adapts(std::string_view layer) const {
    return std::ranges::any_of(targets,
                               [&](const std::string& target) { return names_layer(target, layer); });
  }
};

}  // namespace finetune
