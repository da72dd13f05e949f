#include "tests/xrt/stand_in/driver.hpp"

#include <drm/amdxdna_accel.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <iostream>
#include <stdexcept>

#include "tests/xrt/stand_in/pdi.hpp"

namespace xdna_gemm::stand_in {
namespace {

constexpr std::uint64_t heap_address = 0x4000000;
constexpr std::uint64_t heap_block_bytes = 32768;
constexpr std::size_t max_commands_in_flight = 4;
constexpr int offset_shift = 32;  // a buffer's offset in the device file is its handle, shifted

enum State : std::uint32_t { completed = 4, error = 5, aborted = 6, timed_out = 8 };

constexpr std::uint32_t start_opcode = 0;
constexpr std::uint64_t run_stream_opcode = 3;

template <class T>
T& at(std::uint64_t user_pointer) {
  return *std::bit_cast<T*>(user_pointer);
}

Packet& packet_in(std::byte* memory) { return *reinterpret_cast<Packet*>(memory); }

}  // namespace

int Driver::ioctl(unsigned long request, void* argument) {
  const std::scoped_lock lock(mutex_);
  int code = ENOENT;
  try {
    code = dispatch(request, argument);
  } catch (const std::out_of_range&) {
    report_misuse("a request names a buffer or context that does not exist");
  }
  errno = code;
  return code == 0 ? 0 : -1;
}

int Driver::dispatch(unsigned long request, void* argument) {
  switch (request) {
    case DRM_IOCTL_AMDXDNA_GET_INFO:
      return describe(*static_cast<amdxdna_drm_get_info*>(argument));
    case DRM_IOCTL_AMDXDNA_CREATE_BO:
      return create_buffer(*static_cast<amdxdna_drm_create_bo*>(argument));
    case DRM_IOCTL_AMDXDNA_GET_BO_INFO:
      return locate_buffer(*static_cast<amdxdna_drm_get_bo_info*>(argument));
    case DRM_IOCTL_AMDXDNA_SYNC_BO:
      return sync_buffer(*static_cast<amdxdna_drm_sync_bo*>(argument));
    case DRM_IOCTL_GEM_CLOSE:
      return close_buffer(static_cast<drm_gem_close*>(argument)->handle);
    case DRM_IOCTL_AMDXDNA_CREATE_HWCTX:
      return create_context(*static_cast<amdxdna_drm_create_hwctx*>(argument));
    case DRM_IOCTL_AMDXDNA_CONFIG_HWCTX:
      return configure_context(*static_cast<amdxdna_drm_config_hwctx*>(argument));
    case DRM_IOCTL_AMDXDNA_DESTROY_HWCTX:
      return destroy_context(static_cast<amdxdna_drm_destroy_hwctx*>(argument)->handle);
    case DRM_IOCTL_AMDXDNA_EXEC_CMD:
      return submit(*static_cast<amdxdna_drm_exec_cmd*>(argument));
    case DRM_IOCTL_SYNCOBJ_TIMELINE_WAIT:
      return wait(*static_cast<drm_syncobj_timeline_wait*>(argument));
    case DRM_IOCTL_SYNCOBJ_DESTROY:
      return 0;
    default:
      return EOPNOTSUPP;
  }
}

// The limit on locked memory is the panel's, so the tests need no privilege and lock nothing.
void* Driver::mmap(void* address, std::size_t bytes, int protection, int flags, off_t offset) {
  const std::scoped_lock lock(mutex_);
  Buffer& buffer = buffers_.at(static_cast<Handle>(offset >> offset_shift));
  if ((flags & MAP_LOCKED) != 0) {
    std::size_t locked_bytes = bytes;
    for (const auto& [handle, other] : buffers_) locked_bytes += other.locked ? other.bytes : 0;
    if (locked_bytes > panel_->memlock_bytes) {
      errno = EAGAIN;
      return MAP_FAILED;
    }
    buffer.locked = true;
  }
  void* const host =
      ::mmap(address, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | (flags & MAP_FIXED), -1, 0);
  buffer.host = static_cast<std::byte*>(host);
  if (buffer.type == AMDXDNA_BO_SHARE) buffer.address = std::bit_cast<std::uint64_t>(host);
  return host;
}

int Driver::describe(amdxdna_drm_get_info& request) const {
  if (request.param != DRM_AMDXDNA_QUERY_AIE_METADATA) return EOPNOTSUPP;
  auto& array = at<amdxdna_drm_query_aie_metadata>(request.buffer) = {};
  array.cols = static_cast<std::uint16_t>(device().columns);
  array.rows = static_cast<std::uint16_t>(device().rows());
  array.core.row_count = static_cast<std::uint16_t>(device().core_rows);
  return 0;
}

std::optional<std::uint64_t> Driver::find_heap_space(std::size_t bytes) const {
  std::map<std::uint64_t, std::uint64_t> taken;
  for (const auto& [handle, buffer] : buffers_) {
    if (buffer.type == AMDXDNA_BO_DEV) taken[buffer.address] = buffer.bytes;
  }
  std::uint64_t free = heap_address;
  for (const auto& [address, size] : taken) {
    if (free + bytes <= address) break;
    free = address + (size + heap_block_bytes - 1) / heap_block_bytes * heap_block_bytes;
  }
  return free + bytes <= heap_address + buffers_.at(heap_).bytes ? std::optional(free) : std::nullopt;
}

int Driver::create_buffer(amdxdna_drm_create_bo& request) {
  if (request.vaddr != 0) return EOPNOTSUPP;  // a user's own pages
  if (request.size == 0) return EINVAL;
  Buffer buffer{.type = request.type, .bytes = request.size};
  if (request.type == AMDXDNA_BO_DEV_HEAP) {
    if (buffers_.contains(heap_)) return EBUSY;
    heap_ = next_handle_;
    buffer.address = heap_address;
  } else if (request.type == AMDXDNA_BO_DEV) {
    const std::optional<std::uint64_t> address = find_heap_space(buffer.bytes);
    if (!address) return ENOSPC;
    buffer.address = *address;
    buffer.host = buffers_.at(heap_).host + (*address - heap_address);
  }
  if (request.type == AMDXDNA_BO_DEV || request.type == AMDXDNA_BO_SHARE) {
    buffer.device = DeviceMemory(buffer.bytes);
    ++panel_->buffers_made;
    panel_->buffer_bytes += std::ssize(buffer.device.bytes());
  }
  request.handle = next_handle_++;
  buffers_.emplace(request.handle, std::move(buffer));
  return 0;
}

int Driver::locate_buffer(amdxdna_drm_get_bo_info& request) const {
  const std::uint32_t type = buffers_.at(request.handle).type;
  const bool in_heap = type == AMDXDNA_BO_DEV || type == AMDXDNA_BO_DEV_HEAP;
  request.map_offset =
      type == AMDXDNA_BO_DEV ? AMDXDNA_INVALID_ADDR : std::uint64_t{request.handle} << offset_shift;
  request.xdna_addr = in_heap ? buffers_.at(request.handle).address : AMDXDNA_INVALID_ADDR;
  request.vaddr = AMDXDNA_INVALID_ADDR;
  return 0;
}

int Driver::sync_buffer(const amdxdna_drm_sync_bo& request) {
  Buffer& buffer = buffers_.at(request.handle);
  if (request.offset + request.size > buffer.bytes) return EINVAL;
  if (buffer.device.bytes().empty()) return 0;
  buffer.device.flush(buffer.host, request.offset, request.size);
  panel_->synced_bytes += static_cast<Index>(request.size);
  return 0;
}

int Driver::close_buffer(Handle handle) {
  Buffer& buffer = buffers_.at(handle);
  const auto inside = [&](std::uint64_t address) { return address - buffer.address < buffer.bytes; };
  for (const auto& [id, context] : contexts_) {
    for (const Command& command : context.in_flight) {
      const Packet& packet = command.packet;
      if (inside(packet.stream) || inside(packet.a) || inside(packet.b) || inside(packet.c))
        report_misuse("a buffer was freed while a command that uses it was in flight");
    }
  }
  panel_->buffer_bytes -= std::ssize(buffer.device.bytes());
  buffers_.erase(handle);
  return 0;
}

// XRT may free a command's own buffer before the context.
void Driver::set_state(const Command& command, std::uint32_t state) {
  if (buffers_.contains(command.handle)) packet_in(buffers_.at(command.handle).host).state = state;
}

int Driver::create_context(amdxdna_drm_create_hwctx& request) {
  if (panel_->contexts_open >= panel_->free_contexts) return EINVAL;
  if (static_cast<int>(request.num_tiles) > device().columns * device().core_rows) return EINVAL;
  request.handle = request.syncobj_handle = next_handle_++;
  contexts_[request.handle];
  ++panel_->contexts_made;
  panel_->most_contexts_open = std::max(panel_->most_contexts_open, ++panel_->contexts_open);
  return 0;
}

int Driver::configure_context(const amdxdna_drm_config_hwctx& request) {
  if (request.param_type != DRM_AMDXDNA_HWCTX_CONFIG_CU) return EOPNOTSUPP;
  const auto& units = at<amdxdna_hwctx_param_config_cu>(request.param_val);
  if (units.num_cus != 1) return EINVAL;
  const std::span<std::byte> pdi = buffers_.at(units.cu_configs[0].cu_bo).device.bytes();
  const auto array = read_pdi({reinterpret_cast<const char*>(pdi.data()), pdi.size()}, device());
  if (!array) return EINVAL;
  contexts_.at(request.handle).array.emplace(*array);
  return 0;
}

int Driver::destroy_context(Handle handle) {
  for (const Command& command : contexts_.at(handle).in_flight) set_state(command, aborted);
  contexts_.erase(handle);
  --panel_->contexts_open;
  return 0;
}

int Driver::submit(amdxdna_drm_exec_cmd& request) {
  HardwareContext& context = contexts_.at(request.hwctx);
  if (request.type != AMDXDNA_CMD_SUBMIT_EXEC_BUF || request.cmd_count != 1) return EOPNOTSUPP;
  if (context.in_flight.size() == max_commands_in_flight) {
    report_misuse("one more command on this context would block");
    return EBUSY;
  }
  for (auto& [id, other] : contexts_) {
    if (!other.given_up_on || other.in_flight.empty() ||
        other.in_flight.front().failure != Failure::finishes_late)
      continue;
    while (!other.in_flight.empty()) finish_first(other);
  }
  const Index run = panel_->runs++ - panel_->first_failing_run;
  const bool fails = 0 <= run && run < panel_->failing_runs;
  panel_->failed_runs += fails ? 1 : 0;
  request.seq = context.submitted++;
  const auto handle = static_cast<Handle>(request.cmd_handles);
  context.in_flight.push_back(
      {handle, packet_in(buffers_.at(handle).host), request.seq, fails ? panel_->failure : Failure::none});
  panel_->most_in_flight = std::max(panel_->most_in_flight, std::ssize(context.in_flight));
  return 0;
}

// A command runs as late as it can, when the host waits for it. So a host that reuses its inputs too soon, or
// reads its output too soon, gets a wrong answer. A wait that would expire does so at once.
int Driver::wait(const drm_syncobj_timeline_wait& request) {
  if (panel_->interruptions > 0) {
    --panel_->interruptions;
    return EINTR;
  }
  HardwareContext& context = contexts_.at(at<Handle>(request.handles));
  while (!context.in_flight.empty() &&
         context.in_flight.front().sequence <= at<std::uint64_t>(request.points)) {
    const Failure failure = context.in_flight.front().failure;
    context.given_up_on = failure == Failure::never_finishes || failure == Failure::finishes_late;
    if (context.given_up_on) return ETIME;
    finish_first(context);
  }
  return 0;
}

void Driver::finish_first(HardwareContext& context) {
  const std::uint32_t state = execute(context, context.in_flight.front());
  set_state(context.in_flight.front(), state);
  context.broken = state != completed;
  context.in_flight.pop_front();
}

// The device's copy, from an address to the end of its buffer. Empty if no buffer is there.
template <class T>
std::span<T> Driver::memory_from(std::uint64_t address) {
  for (auto& [handle, buffer] : buffers_) {
    const std::span<std::byte> memory = buffer.device.bytes();
    const std::uint64_t offset = address - buffer.address;
    if (offset < memory.size())
      return {reinterpret_cast<T*>(memory.data() + offset), (memory.size() - offset) / sizeof(T)};
  }
  return {};
}

std::uint32_t Driver::execute(HardwareContext& context, const Command& command) {
  if (context.broken || !context.array) return error;
  const Packet& packet = command.packet;
  const std::span stream = memory_from<const std::uint32_t>(packet.stream);
  const bool in_heap = packet.stream - heap_address < buffers_.at(heap_).bytes;
  if (packet.opcode != start_opcode || packet.kernel_opcode != run_stream_opcode || !in_heap ||
      stream.size() < packet.stream_words) {
    report_misuse("a command is not opcode 3 with a stream in the heap");
    return error;
  }
  panel_->last_stream_words = packet.stream_words;
  if (command.failure == Failure::writes_nothing) return completed;

  const std::span c = memory_from<float>(packet.c);
  try {
    context.array->run(stream.first(packet.stream_words), memory_from<const std::byte>(packet.a),
                       memory_from<const std::byte>(packet.b), c);
  } catch (const DeviceFault& fault) {
    std::cerr << "stand-in driver: " << fault.what() << '\n';
    return timed_out;
  } catch (const Error& refusal) {
    report_misuse(refusal.what());
    return error;
  }
  if (command.failure == Failure::none) return completed;
  c.front() += 1;  // a failed command leaves a C that looks finished, and is wrong
  return command.failure == Failure::watchdog      ? timed_out
         : command.failure == Failure::abort_state ? aborted
                                                   : error;
}

void Driver::report_misuse(std::string_view what) {
  std::cerr << "stand-in driver: " << what << '\n';
  ++panel_->misuses;
}

}  // namespace xdna_gemm::stand_in
