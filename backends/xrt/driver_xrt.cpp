#include <xrt/experimental/xrt_xclbin.h>
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_hw_context.h>
#include <xrt/xrt_kernel.h>

#include <array>
#include <atomic>
#include <chrono>
#include <deque>
#include <list>
#include <mutex>
#include <string_view>
#include <system_error>

#include "backends/xrt/driver.hpp"
#include "backends/xrt/process_bound.hpp"
#include "backends/xrt/system.hpp"
#include "src/runtime/cache_flush.hpp"
#include "support/fail.hpp"

// XRT exports its reader of xrt.ini, but installs no header for it.
namespace xrt_core::config::detail {
[[gnu::weak, gnu::visibility("default")]] bool get_bool_value(const char* key, bool fallback);
}

namespace xdna_gemm::npu {
namespace {

using staged::SharedBuffer;

// Every kernel that IRON builds takes an opcode, a stream, the stream's length in words, then A, B and C.
constexpr unsigned run_stream_opcode = 3;
constexpr int stream_argument = 1;
constexpr int first_operand_argument = 3;

// XRT reports everything by standard exceptions.
template <class Call>
auto translated(ErrorCode code, std::string_view doing, const Call& call) {
  try {
    return call();
  } catch (const std::exception& error) {
    fail(code, "{} (XRT: {})", doing, error.what());
  }
}

// On x86 a compiler makes its own fences of locked instructions, which AMD does not promise to order a flush.
void fence_cache_flushes() {
#ifdef __x86_64__
  __builtin_ia32_mfence();
#else
  std::atomic_thread_fence(std::memory_order_seq_cst);
#endif
}

// Unless xrt.ini sends syncs to the kernel driver, XRT's sync is only a slower flush.
bool may_flush_directly() {
  using xrt_core::config::detail::get_bool_value;
  static const bool direct =
      can_flush_cache() && get_bool_value != nullptr && !get_bool_value("Debug.force_driver_sync", false);
  return direct;
}

class XrtBuffer final : public staged::DeviceBuffer {
 public:
  // A plain xrt::bo: a kernel takes an xrt::ext::bo for a scalar, and silently sends a wrong address.
  XrtBuffer(const xrt::device& device, Index bytes, xrt::bo::flags flags, xrt::memory_group group)
      : bo_(device, static_cast<std::size_t>(bytes), flags, group), bytes_(bytes) {
    bo_->map();  // now, so that a lack of locked memory shows at once
  }

  static SharedBuffer make(const xrt::device& device, Index bytes, xrt::bo::flags flags,
                           xrt::memory_group group) {
    try {
      return std::make_shared<XrtBuffer>(device, bytes, flags, group);
    } catch (const std::exception& error) {
      fail(ErrorCode::unsupported, "cannot get {} bytes of NPU memory (XRT: {}): {}", bytes, error.what(),
           memlock_limit_bytes() ? memlock_advice() : "close other programs, or use a smaller batch");
    }
  }

  static const xrt::bo& handle(const SharedBuffer& buffer) {
    return *static_cast<const XrtBuffer&>(*buffer).bo_;
  }

  void* data() override { return bo_->map(); }
  Index bytes() const override { return bytes_; }
  void sync_to_device(Index offset_bytes, Index bytes) override {
    sync(XCL_BO_SYNC_BO_TO_DEVICE, offset_bytes, bytes);
  }
  void sync_from_device(Index offset_bytes, Index bytes) override {
    sync(XCL_BO_SYNC_BO_FROM_DEVICE, offset_bytes, bytes);
  }

 private:
  // A sync flushes cache lines, which some versions of XRT do with no fence.
  void sync(xclBOSyncDirection direction, Index offset_bytes, Index bytes) {
    if (may_flush_directly()) return flush_from_cache(static_cast<char*>(data()) + offset_bytes, bytes);
    xrt::bo& bo = *bo_;
    fence_cache_flushes();
    translated(ErrorCode::device_fault, "cannot sync a buffer",
               [&] { bo.sync(direction, bytes, offset_bytes); });
    fence_cache_flushes();
  }

  ProcessBound<xrt::bo> bo_;
  Index bytes_;
};

// A run, with the buffers that it may still be using. The run keeps its hardware context alive.
struct Command {
  std::array<SharedBuffer, 4> buffers;
  xrt::run run;

  bool in_flight() const noexcept {
    try {
      return run && run.state() < ERT_CMD_STATE_COMPLETED;
    } catch (const std::exception&) {
      return true;
    }
  }
};

// XRT aborts the process if a run is destroyed in flight. So one that timed out is kept here until its driver
// ends it, or else for good. Each call frees those that have ended.
void retire(Command command = {}) {
  static std::mutex mutex;
  static auto& unfinished = *new std::list<Command>;
  const std::scoped_lock lock(mutex);
  unfinished.push_back(std::move(command));
  unfinished.remove_if([](const Command& kept) { return !kept.in_flight(); });
}

// XRT throws both when its wait expires and when a signal interrupts it.
ert_cmd_state wait_for_end(const Command& command, std::chrono::milliseconds limit) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + limit;
  for (auto left = limit; left.count() > 0;
       left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now())) {
    try {
      command.run.wait(left);
    } catch (const std::system_error& error) {
      if (std::abs(error.code().value()) != EINTR)
        fail(ErrorCode::device_fault, "cannot wait for the NPU (XRT: {})", error.what());
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the state says whether it ended
    }
    if (!command.in_flight()) return command.run.state();
  }
  fail(ErrorCode::device_fault, "the wait for the NPU timed out after {} ms", limit.count());
}

class XrtContext final : public staged::HardwareContext {
 public:
  XrtContext(xrt::device device, xrt::kernel kernel, std::chrono::milliseconds wait_limit)
      : state_(std::move(device), std::move(kernel), wait_limit) {}

  SharedBuffer allocate_stream(Index bytes) override {
    const State& state = *state_;
    return XrtBuffer::make(state.device, bytes, xrt::bo::flags::cacheable,
                           state.kernel.group_id(stream_argument));
  }

  void start(Shape /*launch*/, const SharedBuffer& stream, const staged::LaunchBuffers& buffers) override {
    State& state = *state_;
    Command& command = state.commands.emplace_back(Command{{stream, buffers.a, buffers.b, buffers.c}});
    const auto words = static_cast<unsigned>(stream->bytes() / word_bytes);
    command.run = translated(ErrorCode::device_fault, "the NPU refused the command", [&] {
      return state.kernel(run_stream_opcode, XrtBuffer::handle(stream), words, XrtBuffer::handle(buffers.a),
                          XrtBuffer::handle(buffers.b), XrtBuffer::handle(buffers.c));
    });
  }

  void wait() override {
    const ert_cmd_state ending = state_->finish_oldest();
    if (ending == ERT_CMD_STATE_TIMEOUT)
      fail(ErrorCode::device_fault, "the NPU timed out, and its driver ended the command");
    if (ending != ERT_CMD_STATE_COMPLETED) {
      fail(ErrorCode::device_fault, "the NPU ended the command in error state {}; `dmesg` may say why",
           static_cast<int>(ending));
    }
  }

 private:
  struct State {
    State(xrt::device opened, xrt::kernel loaded, std::chrono::milliseconds limit)
        : device(std::move(opened)), kernel(std::move(loaded)), wait_limit(limit) {}

    // The context closes only once what was queued behind a failure has ended.
    ~State() {
      try {
        while (!stuck && !commands.empty()) finish_oldest();
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the rest is retired
      }
      retire();
      for (Command& command : commands) retire(std::move(command));
    }

    ert_cmd_state finish_oldest() {
      stuck = true;
      const Command& oldest = commands.front();
      const ert_cmd_state ending =
          oldest.run ? wait_for_end(oldest, wait_limit) : ERT_CMD_STATE_ERROR;  // refused
      stuck = false;
      commands.pop_front();
      return ending;
    }

    xrt::device device;
    xrt::kernel kernel;  // it keeps its hardware context alive
    std::chrono::milliseconds wait_limit;
    std::deque<Command> commands;  // oldest first
    bool stuck = false;            // a wait has expired
  };

  ProcessBound<State> state_;
};

class XrtDriver final : public staged::Driver {
 public:
  XrtDriver(xrt::device device, std::chrono::milliseconds wait_limit)
      : device_(std::move(device)), wait_limit_(wait_limit) {}

  std::unique_ptr<staged::HardwareContext> load(const staged::Image& image) override {
    xrt::device& device = *device_;
    retire();
    const std::string junk = fmt::format("{} is not an xclbin that IRON built: build the bundle again",
                                         image.xclbin_path.string());
    const xrt::xclbin xclbin = translated(ErrorCode::bad_file, junk, [&] {
      xrt::xclbin read(std::vector<char>(image.xclbin.begin(), image.xclbin.end()));
      device.register_xclbin(read);
      return read;
    });
    std::string name;
    for (const auto& kernel : xclbin.get_kernels()) {
      if (kernel.get_name().starts_with("MLIR_AIE")) name = kernel.get_name();
    }
    if (name.empty()) fail(ErrorCode::bad_file, "{} (it has no MLIR_AIE kernel)", junk);

    const xrt::hw_context context = make_context(xclbin, image.design.device);
    return translated(ErrorCode::bad_file, junk, [&] {
      const xrt::kernel kernel(context, name);
      // The ids are opaque, and with a wrong one a command completes without computing.
      for (int operand = 0; operand < 3; ++operand)
        groups_[operand] = kernel.group_id(first_operand_argument + operand);
      return std::make_unique<XrtContext>(device, kernel, wait_limit_);
    });
  }

  SharedBuffer allocate(Operand operand, Index bytes) override {
    return XrtBuffer::make(*device_, bytes, xrt::bo::flags::host_only, groups_[static_cast<int>(operand)]);
  }

 private:
  xrt::hw_context make_context(const xrt::xclbin& xclbin, const Device& device) const {
    try {
      return {*device_, xclbin.get_uuid()};
    } catch (const std::exception& error) {
      throw staged::NoContextLeft(
          fmt::format("the driver gave no hardware context (XRT: {}). {} has {} for all processes together: "
                      "close other programs that use the NPU",
                      error.what(), device.name, device.driver.hardware_contexts));
    }
  }

  ProcessBound<xrt::device> device_;
  std::chrono::milliseconds wait_limit_;
  std::array<xrt::memory_group, 3> groups_{};
};

}  // namespace

OpenDevice open_device() {
  // XRT keeps a device for the whole process, and would hand a child its parent's.
  static std::atomic<pid_t> opener = 0;
  if (opener != 0) check_not_forked(opener);
  const std::chrono::milliseconds limit = wait_limit();
  try {
    const xrt::device device(0);
    opener = getpid();
    return {device.get_info<xrt::info::device::name>(), std::make_unique<XrtDriver>(device, limit)};
  } catch (const std::exception& error) {
    fail(ErrorCode::unsupported, "cannot open an NPU (XRT: {}): {}", error.what(),
         advice_for_missing_device());
  }
}

std::optional<std::string> linked_xrt_version() {
  return fmt::format("{}.{}", XRT_MAJOR(XRT_VERSION_CODE), XRT_MINOR(XRT_VERSION_CODE));
}

}  // namespace xdna_gemm::npu
