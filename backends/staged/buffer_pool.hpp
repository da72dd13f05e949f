// The buffers that launches are staged in. One is free when nothing but the pool holds it.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "backends/staged/driver.hpp"

namespace xdna_gemm::staged {

class BufferPool {
 public:
  explicit BufferPool(Driver& driver) : driver_(driver) {}

  // The smallest free one that is large enough, or null.
  SharedBuffer find(Operand operand, Index bytes) const {
    const SharedBuffer* best = nullptr;
    for (const SharedBuffer& buffer : buffers_[static_cast<int>(operand)]) {
      if (is_free(buffer) && buffer->bytes() >= bytes &&
          (best == nullptr || buffer->bytes() < (*best)->bytes()))
        best = &buffer;
    }
    return best != nullptr ? *best : nullptr;
  }

  // A new one replaces a free one that is too small, so their number never passes the most that were busy at
  // once.
  SharedBuffer take(Operand operand, Index bytes) {
    if (SharedBuffer found = find(operand, bytes)) return found;
    std::vector<SharedBuffer>& own = buffers_[static_cast<int>(operand)];
    if (const auto small = std::ranges::find_if(own, is_free); small != own.end()) own.erase(small);
    return own.emplace_back(driver_.allocate(operand, bytes));
  }

  // For a C that a failed launch may yet write to.
  void forget(const SharedBuffer& c) { std::erase(buffers_[static_cast<int>(Operand::c)], c); }

  // Returns whether there were any.
  bool release_free() {
    std::size_t released = 0;
    for (std::vector<SharedBuffer>& own : buffers_) released += std::erase_if(own, is_free);
    return released > 0;
  }

  std::size_t bytes() const {
    std::size_t total = 0;
    for (const std::vector<SharedBuffer>& own : buffers_) {
      for (const SharedBuffer& buffer : own) total += buffer->bytes();
    }
    return total;
  }

 private:
  static bool is_free(const SharedBuffer& buffer) { return buffer.use_count() == 1; }

  Driver& driver_;
  std::array<std::vector<SharedBuffer>, 3> buffers_;  // by Operand
};

}  // namespace xdna_gemm::staged
