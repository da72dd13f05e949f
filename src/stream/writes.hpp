// The three kinds of write op, as one word at a time.
#pragma once

#include <cstdint>

#include "xdna_gemm/stream.hpp"

namespace xdna_gemm {

// One word that an op writes.
struct Write {
  Register target;
  std::uint32_t value = 0;
  std::uint32_t mask = ~std::uint32_t{0};

  bool whole() const { return mask == ~std::uint32_t{0}; }
  void apply_to(std::uint32_t& word) const { word = (word & ~mask) | (value & mask); }
};

// Calls visit(Write) for each word, of which a patch or a wait has none.
template <class Visit>
void for_each_write(const Op& op, Visit visit) {
  if (const auto* plain = std::get_if<WriteOp>(&op)) {
    visit(Write{identify_register(plain->address), plain->value});
  } else if (const auto* masked = std::get_if<MaskedWriteOp>(&op)) {
    visit(Write{identify_register(masked->address), masked->value, masked->mask});
  } else if (const auto* block = std::get_if<BlockWriteOp>(&op)) {
    std::uint32_t address = block->address;
    for (const std::uint32_t value : block->values) {
      visit(Write{identify_register(address), value});
      address += word_bytes;
    }
  }
}

}  // namespace xdna_gemm
