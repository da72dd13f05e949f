// The small interface between the host's code and whatever runs its launches: XRT or the simulator.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "xdna_gemm/design.hpp"
#include "xdna_gemm/error.hpp"
#include "xdna_gemm/placement.hpp"

namespace xdna_gemm::staged {

// Memory that the host and the array share. Each sees the other's writes only after a sync.
class DeviceBuffer {
 public:
  virtual ~DeviceBuffer() = default;

  virtual void* data() = 0;
  virtual Index bytes() const = 0;
  virtual void sync_to_device(Index offset_bytes, Index bytes) = 0;
  virtual void sync_from_device(Index offset_bytes, Index bytes) = 0;
};

// Shared, because a launch that timed out may still be using its buffers.
using SharedBuffer = std::shared_ptr<DeviceBuffer>;

// Each holds its operand from its first byte on, as operand_layout() says.
struct LaunchBuffers {
  SharedBuffer a;
  SharedBuffer b;
  SharedBuffer c;
};

// The driver blocks a context's fifth.
inline constexpr std::size_t max_launches_in_flight = 4;

// An xclbin, loaded. It runs its launches in order, and is thrown away after a fault.
class HardwareContext {
 public:
  virtual ~HardwareContext() = default;

  // Exactly that long.
  virtual SharedBuffer allocate_stream(Index bytes) = 0;

  // Both report a failed launch by ErrorCode::device_fault.
  virtual void start(Shape launch, const SharedBuffer& stream, const LaunchBuffers& buffers) = 0;
  virtual void wait() = 0;  // for the oldest
};

// An NPU needs only the xclbin, and the simulator only the rest.
struct Image {
  std::string xclbin = {};                 // its bytes, which have the manifest's hash
  std::filesystem::path xclbin_path = {};  // for messages
  Design design;
  Placement placement;
  bool rearms_barrier = true;
};

class NoContextLeft : public Error {
 public:
  explicit NoContextLeft(const std::string& message) : Error(ErrorCode::unsupported, message) {}
};

class Driver {
 public:
  virtual ~Driver() = default;

  // Throws NoContextLeft if closing another might help.
  virtual std::unique_ptr<HardwareContext> load(const Image& image) = 0;

  // Only once something has been loaded. The buffer then serves every context.
  virtual SharedBuffer allocate(Operand operand, Index bytes) = 0;
};

}  // namespace xdna_gemm::staged
