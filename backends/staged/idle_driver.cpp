#include "backends/staged/idle_driver.hpp"

#include <cstring>

#include "backends/staged/host_buffer.hpp"
#include "src/runtime/cache_flush.hpp"

namespace xdna_gemm::staged {
namespace {

class FlushedBuffer final : public HostBuffer {
 public:
  FlushedBuffer(Operand operand, Index bytes) : HostBuffer(bytes), is_result_(operand == Operand::c) {
    // Results that were all zeros might make the caller's own work cheaper than it is.
    auto* const words = static_cast<float*>(HostBuffer::data());
    for (Index i = 0; i < bytes / Index{sizeof(float)}; ++i)
      words[i] = static_cast<float>(i % 251 - 125) / 251;
  }

  void sync_to_device(Index offset_bytes, Index bytes) override {
    // A launch would write over the canary.
    if (is_result_) std::memset(static_cast<char*>(data()) + offset_bytes, 0, bytes);
    sync_from_device(offset_bytes, bytes);
  }

  void sync_from_device(Index offset_bytes, Index bytes) override {
    flush_from_cache(static_cast<char*>(data()) + offset_bytes, bytes);
  }

 private:
  bool is_result_;
};

class IdleContext final : public HardwareContext {
 public:
  explicit IdleContext(std::shared_ptr<Pace> pace) : pace_(std::move(pace)) {}

  SharedBuffer allocate_stream(Index bytes) override { return std::make_shared<HostBuffer>(bytes); }
  void start(Shape launch, const SharedBuffer& /*stream*/, const LaunchBuffers& /*buffers*/) override {
    pace_->start(launch);
  }
  void wait() override { pace_->wait(); }

 private:
  std::shared_ptr<Pace> pace_;
};

class IdleDriver final : public Driver {
 public:
  explicit IdleDriver(std::shared_ptr<Pace> pace) : pace_(std::move(pace)) {}

  std::unique_ptr<HardwareContext> load(const Image& /*image*/) override {
    return std::make_unique<IdleContext>(pace_);
  }
  SharedBuffer allocate(Operand operand, Index bytes) override {
    return std::make_shared<FlushedBuffer>(operand, bytes);
  }

 private:
  std::shared_ptr<Pace> pace_;
};

}  // namespace

std::unique_ptr<Driver> make_idle_driver(std::shared_ptr<Pace> pace) {
  return std::make_unique<IdleDriver>(std::move(pace));
}

}  // namespace xdna_gemm::staged
