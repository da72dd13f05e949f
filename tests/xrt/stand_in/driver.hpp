// What the amdxdna kernel driver keeps for one open /dev/accel/accel0, with simulators in place of the NPU.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>

#include "tests/xrt/stand_in/memory.hpp"
#include "tests/xrt/stand_in/panel.hpp"
#include "xdna_gemm/simulator.hpp"

struct amdxdna_drm_config_hwctx;
struct amdxdna_drm_create_bo;
struct amdxdna_drm_create_hwctx;
struct amdxdna_drm_exec_cmd;
struct amdxdna_drm_get_bo_info;
struct amdxdna_drm_get_info;
struct amdxdna_drm_sync_bo;
struct drm_syncobj_timeline_wait;

namespace xdna_gemm::stand_in {

// The command that starts a kernel whose arguments are those of IRON's xclbins.
struct [[gnu::packed]] Packet {
  std::uint32_t state : 4;
  std::uint32_t custom : 8;
  std::uint32_t count : 11;
  std::uint32_t opcode : 5;
  std::uint32_t type : 4;
  std::uint32_t compute_units;
  std::uint64_t kernel_opcode;
  std::uint64_t stream;
  std::uint32_t stream_words;
  std::uint64_t a;
  std::uint64_t b;
  std::uint64_t c;
};

class Driver {
 public:
  explicit Driver(std::shared_ptr<Panel> panel) : panel_(std::move(panel)) {}

  // As the system calls: a failure sets errno.
  int ioctl(unsigned long request, void* argument);
  void* mmap(void* address, std::size_t bytes, int protection, int flags, off_t offset);

 private:
  using Handle = std::uint32_t;

  struct Buffer {
    std::uint32_t type = 0;
    std::size_t bytes = 0;
    std::uint64_t address = 0;  // as a command gives it
    std::byte* host = nullptr;
    bool locked = false;
    DeviceMemory device{0};  // the heap and commands have none
  };

  struct Command {
    Handle handle = 0;  // of the buffer that gets its state
    Packet packet{};
    std::uint64_t sequence = 0;
    Failure failure = Failure::none;
  };

  struct HardwareContext {
    std::optional<Simulator> array;
    std::deque<Command> in_flight;
    std::uint64_t submitted = 0;
    bool given_up_on = false;  // a wait has expired
    bool broken = false;       // by a failed command, and for good
  };

  // Each returns 0 or an errno.
  int dispatch(unsigned long request, void* argument);
  int describe(amdxdna_drm_get_info& request) const;
  int create_buffer(amdxdna_drm_create_bo& request);
  int locate_buffer(amdxdna_drm_get_bo_info& request) const;
  int sync_buffer(const amdxdna_drm_sync_bo& request);
  int close_buffer(Handle handle);
  int create_context(amdxdna_drm_create_hwctx& request);
  int configure_context(const amdxdna_drm_config_hwctx& request);
  int destroy_context(Handle handle);
  int submit(amdxdna_drm_exec_cmd& request);
  int wait(const drm_syncobj_timeline_wait& request);

  std::optional<std::uint64_t> find_heap_space(std::size_t bytes) const;
  void finish_first(HardwareContext& context);
  void set_state(const Command& command, std::uint32_t state);
  template <class T>
  std::span<T> memory_from(std::uint64_t address);
  std::uint32_t execute(HardwareContext& context, const Command& command);
  void report_misuse(std::string_view what);
  const Device& device() const { return devices()[static_cast<std::size_t>(panel_->device)]; }

  std::mutex mutex_;
  std::shared_ptr<Panel> panel_;
  std::map<Handle, Buffer> buffers_;
  std::map<Handle, HardwareContext> contexts_;  // a context's handle is its sync object's too
  Handle next_handle_ = 1;
  Handle heap_ = 0;
};

}  // namespace xdna_gemm::stand_in
