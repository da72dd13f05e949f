// What a configuration's registers mean: where each DMA channel gets its data, and which buffers it walks.
// The registers are those of aie-rt's xaiemlgbl_params.h, and are the same on npu1 and npu2.
#pragma once

#include <optional>
#include <vector>

#include "src/xclbin/configuration.hpp"

namespace xdna_gemm::xclbin {

struct DmaChannel {
  Tile tile;
  int index = 0;
  friend auto operator<=>(const DmaChannel&, const DmaChannel&) = default;
};

// The sending channel whose route ends at this receiving one. None for no route, or one of packets.
std::optional<DmaChannel> source_of(const Configuration& configuration, DmaChannel receiver);

enum class Role { receiver, sender };

struct BufferWalk {
  Index address_words = 0;
  Index length_words = 0;
  std::optional<Pattern> pattern;  // in words; a core's is not read
  int descriptor = 0;
  DescriptorWords words{};
};

// The ring of descriptors that a channel of a core or of a memory tile runs. Empty if it is not started.
std::vector<BufferWalk> walks_of(const Configuration& configuration, DmaChannel channel, Role role);

}  // namespace xdna_gemm::xclbin
