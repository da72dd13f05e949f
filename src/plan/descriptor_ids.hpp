// The rule by which transfers get a shim's descriptors, which is mlir-aie's: the lowest that is free.
#pragma once

#include <algorithm>
#include <vector>

#include "xdna_gemm/design.hpp"

namespace xdna_gemm {

// Where default_placement() puts a stream. With more columns than streams of A, those are spread out.
inline int default_shim(Operand operand, int stream, const Design& design) {
  return operand == Operand::a ? stream * (design.columns / design.a_streams()) : stream;
}

// Follows a schedule from its start. A transfer holds its descriptor until its group's tokens have been
// awaited.
class DescriptorIds {
 public:
  explicit DescriptorIds(const Design& design) : columns_(design.columns) {}

  // It may be past the shim's last.
  int take(Operand operand, int stream, int shim) {
    if (operand == Operand::c && stream == 0) ++newest_group_;
    const auto is_held = [&](int id) {
      return std::ranges::any_of(held_, [&](const Held& held) { return held.shim == shim && held.id == id; });
    };
    int id = 0;
    while (is_held(id)) ++id;
    held_.push_back({operand, stream, shim, id, newest_group_});
    return id;
  }

  // Once every column has written a group's C, the group's A and B have been read too.
  void await(int stream) {
    if (stream != columns_ - 1) return;
    std::erase_if(held_, [oldest = held_.front().group](const Held& held) { return held.group == oldest; });
  }

  Index unfinished(Operand operand, int stream) const {
    return std::ranges::count_if(
        held_, [&](const Held& held) { return held.operand == operand && held.stream == stream; });
  }

 private:
  struct Held {
    Operand operand;
    int stream;
    int shim;
    int id;
    int group;
  };

  int columns_;
  std::vector<Held> held_;  // oldest first
  int newest_group_ = 0;
};

}  // namespace xdna_gemm
