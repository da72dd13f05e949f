// An NPU with one xclbin loaded, on any CPU. It interprets instruction streams, never sees a plan, and
// reports what would hang or corrupt a real device. See docs/instruction-streams.md.
//
//   xdna_gemm::Simulator npu({.design = design});
//   npu.run(stream, a, b, c);
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "xdna_gemm/bf16.hpp"
#include "xdna_gemm/design.hpp"
#include "xdna_gemm/error.hpp"
#include "xdna_gemm/export.h"
#include "xdna_gemm/placement.hpp"

namespace xdna_gemm {

enum class FaultKind {
  out_of_bounds,       // a transfer reaches outside its buffer or pool, or has no buffer
  queue_overflow,      // more unfinished tasks than a channel holds
  descriptor_in_use,   // a descriptor rewritten before a token proved that its task had finished
  endless_wait,        // a wait for a token that never comes
  parameter_mismatch,  // a core's loop counts disagree with the transfers
  data_left_over,      // the stream ends with a task that no token proved finished
  overlapping_writes,  // two transfers write the same element of C
  too_much_traffic,    // over max_launch_traffic_bytes (limits.hpp)
  unsupported_op,      // a register, channel or descriptor feature that the design does not use
  lock_overflow,       // a memory tile's lock goes past its largest value
  slot_race,           // what a memory tile sends depends on timing, since its locks leave a slot unguarded
};

XDNA_GEMM_API std::string_view to_string(FaultKind kind);

struct Fault {
  FaultKind kind{};
  Index op = 0;    // counted from 0
  int column = 0;  // of the tile
  int row = 0;     // 0 is the shim, 1 the memory tile, and the cores follow
  friend bool operator==(const Fault&, const Fault&) = default;
};

// Its code is ErrorCode::device_fault.
class XDNA_GEMM_API DeviceFault : public Error {
 public:
  DeviceFault(const Fault& fault, std::string_view cause);
  const Fault& fault() const noexcept { return fault_; }

 private:
  Fault fault_;
};

struct SimulatorOptions {
  Design design = {};
  // default_placement(design) unless given. One without parameter writes stands for cores that have the loop
  // counts of its one shape compiled in.
  std::optional<Placement> placement = {};
  // If not, a core reads its old parameters again as soon as it has finished with them.
  bool rearms_barrier = true;
  int threads = 0;              // as in ContextOptions
  std::string cpu_target = {};  // likewise
};

// The cores and memory tiles keep their state from one run to the next, so only one thread may use a
// simulator at a time.
class XDNA_GEMM_API Simulator {
 public:
  explicit Simulator(const SimulatorOptions& options);
  Simulator(Simulator&& other) noexcept;
  Simulator& operator=(Simulator&& other) noexcept;
  ~Simulator();

  // Runs one stream over its three arguments, where `c` overlaps neither input. Throws Error for a stream
  // that cannot be decoded or is for another device, and DeviceFault for one that goes wrong; either way `c`
  // is untouched. After a fault, every run throws that fault again until reset().
  void run(std::span<const std::uint32_t> stream, std::span<const Bf16> a, std::span<const Bf16> b,
           std::span<float> c);

  // Likewise, for inputs in any layout (layout.hpp).
  void run(std::span<const std::uint32_t> stream, std::span<const std::byte> a, std::span<const std::byte> b,
           std::span<float> c);

  bool faulted() const;

  // Loads the xclbin afresh.
  void reset();

  // The working memory that it keeps between runs.
  std::size_t scratch_bytes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace xdna_gemm
