// A DeviceBuffer for an array that lives in this process, and so needs no sync.
#pragma once

#include "backends/staged/driver.hpp"
#include "support/buffer.hpp"

namespace xdna_gemm::staged {

class HostBuffer : public DeviceBuffer {
 public:
  explicit HostBuffer(Index bytes) { memory_.reserve<std::byte>(bytes); }

  void* data() override { return memory_.data<void>(); }
  Index bytes() const override { return static_cast<Index>(memory_.bytes()); }
  void sync_to_device(Index /*offset_bytes*/, Index /*bytes*/) override {}
  void sync_from_device(Index /*offset_bytes*/, Index /*bytes*/) override {}

 private:
  Buffer memory_;
};

}  // namespace xdna_gemm::staged
