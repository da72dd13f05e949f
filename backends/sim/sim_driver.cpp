#include "backends/sim/sim_driver.hpp"

#include <deque>
#include <utility>

#include "backends/staged/host_buffer.hpp"
#include "xdna_gemm/simulator.hpp"

namespace xdna_gemm::sim {
namespace {

using staged::SharedBuffer;

template <class T>
std::span<T> elements(const SharedBuffer& buffer) {
  return {static_cast<T*>(buffer->data()), buffer->bytes() / sizeof(T)};
}

class SimulatedContext final : public staged::HardwareContext {
 public:
  explicit SimulatedContext(const SimulatorOptions& options) : simulator_(options) {}

  SharedBuffer allocate_stream(Index bytes) override { return std::make_shared<staged::HostBuffer>(bytes); }

  void start(Shape /*launch*/, const SharedBuffer& stream, const staged::LaunchBuffers& buffers) override {
    queue_.emplace_back(stream, buffers);
  }

  // The launch runs as late as it may, so that a host that touches its buffers too early gets a wrong result.
  void wait() override {
    const auto [stream, buffers] = std::move(queue_.front());
    queue_.pop_front();
    simulator_.run(elements<std::uint32_t>(stream), elements<std::byte>(buffers.a),
                   elements<std::byte>(buffers.b), elements<float>(buffers.c));
  }

 private:
  Simulator simulator_;
  std::deque<std::pair<SharedBuffer, staged::LaunchBuffers>> queue_;  // each with its stream
};

class SimulatedDriver final : public staged::Driver {
 public:
  SimulatedDriver(CpuTarget target, int threads) : target_(target), threads_(threads) {}

  std::unique_ptr<staged::HardwareContext> load(const staged::Image& image) override {
    return std::make_unique<SimulatedContext>(SimulatorOptions{.design = image.design,
                                                               .placement = image.placement,
                                                               .rearms_barrier = image.rearms_barrier,
                                                               .threads = threads_,
                                                               .cpu_target = std::string(target_.name())});
  }

  SharedBuffer allocate(Operand /*operand*/, Index bytes) override {
    return std::make_shared<staged::HostBuffer>(bytes);
  }

 private:
  CpuTarget target_;
  int threads_;
};

}  // namespace

std::unique_ptr<staged::Driver> make_driver(CpuTarget target, int threads) {
  return std::make_unique<SimulatedDriver>(target, threads);
}

}  // namespace xdna_gemm::sim
