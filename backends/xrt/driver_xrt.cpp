#include <xrt/experimental/xrt_xclbin.h>
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_hw_context.h>
#include <xrt/xrt_kernel.h>

#include <array>
#include <chrono>
#include <list>
#include <mutex>
#include <string_view>

#include "backends/xrt/driver.hpp"
#include "backends/xrt/system.hpp"
#include "src/fail.hpp"

namespace xdna_gemm::npu {
namespace {

using staged::SharedBuffer;

// Every kernel that IRON builds takes an opcode, a stream, the stream's length in words, then A, B and C.
constexpr unsigned run_stream_opcode = 3;
constexpr int stream_argument = 1;
constexpr int first_operand_argument = 3;

// Well above the driver's own watchdog of 2 s, which normally ends a stuck command first.
constexpr std::chrono::milliseconds timeout{10'000};

// XRT reports everything by standard exceptions.
template <class Call>
auto translated(ErrorCode code, std::string_view doing, const Call& call) {
  try {
    return call();
  } catch (const std::exception& error) {
    fail(code, "{} (XRT: {})", doing, error.what());
  }
}

class XrtBuffer final : public staged::DeviceBuffer {
 public:
  // A plain xrt::bo: a kernel takes an xrt::ext::bo for a scalar, and silently sends a wrong address.
  XrtBuffer(const xrt::device& device, Index bytes, xrt::bo::flags flags, xrt::memory_group group)
      : bo_(device, static_cast<std::size_t>(bytes), flags, group), data_(bo_.map()), bytes_(bytes) {}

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
    return static_cast<const XrtBuffer&>(*buffer).bo_;
  }

  void* data() override { return data_; }
  Index bytes() const override { return bytes_; }
  void sync_to_device(Index offset_bytes, Index bytes) override {
    sync(XCL_BO_SYNC_BO_TO_DEVICE, offset_bytes, bytes);
  }
  void sync_from_device(Index offset_bytes, Index bytes) override {
    sync(XCL_BO_SYNC_BO_FROM_DEVICE, offset_bytes, bytes);
  }

 private:
  void sync(xclBOSyncDirection direction, Index offset_bytes, Index bytes) {
    translated(ErrorCode::device_fault, "cannot sync a buffer",
               [&] { bo_.sync(direction, bytes, offset_bytes); });
  }

  xrt::bo bo_;
  void* data_;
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

class XrtContext final : public staged::HardwareContext {
 public:
  XrtContext(xrt::device device, xrt::kernel kernel)
      : device_(std::move(device)), kernel_(std::move(kernel)) {}
  ~XrtContext() override { retire(std::move(command_)); }

  SharedBuffer allocate_stream(Index bytes) override {
    return XrtBuffer::make(device_, bytes, xrt::bo::flags::cacheable, kernel_.group_id(stream_argument));
  }

  void start(const SharedBuffer& stream, const staged::LaunchBuffers& buffers) override {
    command_.buffers = {stream, buffers.a, buffers.b, buffers.c};
    const auto words = static_cast<unsigned>(stream->bytes() / word_bytes);
    command_.run = translated(ErrorCode::device_fault, "the NPU refused the command", [&] {
      return kernel_(run_stream_opcode, XrtBuffer::handle(stream), words, XrtBuffer::handle(buffers.a),
                     XrtBuffer::handle(buffers.b), XrtBuffer::handle(buffers.c));
    });
  }

  void wait() override {
    // When the host's own wait expires XRT throws, though its documents say that it returns a time-out.
    const ert_cmd_state state = translated(ErrorCode::device_fault, "the wait for the NPU timed out",
                                           [&] { return command_.run.wait(timeout); });
    if (state == ERT_CMD_STATE_TIMEOUT)
      fail(ErrorCode::device_fault, "the NPU timed out, and its driver ended the command");
    if (state != ERT_CMD_STATE_COMPLETED) {
      fail(ErrorCode::device_fault, "the NPU ended the command in error state {}; `dmesg` may say why",
           static_cast<int>(state));
    }
    command_ = {};
  }

 private:
  xrt::device device_;
  xrt::kernel kernel_;  // it keeps its hardware context alive
  Command command_;
};

class XrtDriver final : public staged::Driver {
 public:
  explicit XrtDriver(xrt::device device) : device_(std::move(device)) {}

  std::unique_ptr<staged::HardwareContext> load(const staged::Image& image) override {
    retire();
    const std::string junk =
        fmt::format("{} is not an xclbin that IRON built: build the bundle again", image.xclbin.string());
    const xrt::xclbin xclbin = translated(ErrorCode::bad_file, junk, [&] {
      xrt::xclbin read(image.xclbin.string());
      device_.register_xclbin(read);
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
      return std::make_unique<XrtContext>(device_, kernel);
    });
  }

  SharedBuffer allocate(Operand operand, Index bytes) override {
    return XrtBuffer::make(device_, bytes, xrt::bo::flags::host_only, groups_[static_cast<int>(operand)]);
  }

 private:
  xrt::hw_context make_context(const xrt::xclbin& xclbin, const Device& device) const {
    try {
      return {device_, xclbin.get_uuid()};
    } catch (const std::exception& error) {
      throw staged::NoContextLeft(
          fmt::format("the driver gave no hardware context (XRT: {}). {} has {} for all processes together: "
                      "close other programs that use the NPU",
                      error.what(), device.name, device.driver.hardware_contexts));
    }
  }

  xrt::device device_;
  std::array<xrt::memory_group, 3> groups_{};
};

}  // namespace

OpenDevice open_device() {
  try {
    const xrt::device device(0);
    return {device.get_info<xrt::info::device::name>(), std::make_unique<XrtDriver>(device)};
  } catch (const std::exception& error) {
    fail(ErrorCode::unsupported, "cannot open an NPU (XRT: {}): {}", error.what(),
         advice_for_missing_device());
  }
}

std::optional<std::string> xrt_version() {
  return fmt::format("{}.{}", XRT_MAJOR(XRT_VERSION_CODE), XRT_MINOR(XRT_VERSION_CODE));
}

}  // namespace xdna_gemm::npu
