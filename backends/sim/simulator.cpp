#include "xdna_gemm/simulator.hpp"

#include "backends/sim/datapath.hpp"
#include "backends/sim/interpreter.hpp"
#include "src/runtime/threads.hpp"
#include "support/fail.hpp"

namespace xdna_gemm {
namespace {

sim::Array load_xclbin(const SimulatorOptions& options) {
  const Design& design = options.design;
  check_design(design);
  const Placement placement = options.placement ? *options.placement : default_placement(design);
  check_placement(placement, design);
  return sim::Array::load(design, placement, options.rearms_barrier);
}

void check_header(const StreamHeader& header, const Device& device) {
  if (header.generation == device.stream.generation && header.rows == device.rows() &&
      header.memory_tile_rows == device.memory_tile_rows && header.columns <= device.columns) {
    return;
  }
  fail(ErrorCode::invalid_argument,
       "the stream is for another device than {}: it names generation {}, with {} columns, {} rows and {} of "
       "memory tiles",
       device.name, header.generation, header.columns, header.rows, header.memory_tile_rows);
}

template <class T>
Index words_in(std::span<T> buffer) {
  return static_cast<Index>(buffer.size_bytes()) / word_bytes;
}

}  // namespace

struct Simulator::State {
  explicit State(const SimulatorOptions& options)
      : as_loaded(load_xclbin(options)),
        array(as_loaded),
        datapath(array, resolve_threads(options.threads), find_target(options.cpu_target)) {}

  const sim::Array as_loaded;
  sim::Array array;
  sim::Datapath datapath;
  std::optional<DeviceFault> fault;
};

Simulator::Simulator(const SimulatorOptions& options) : state_(std::make_unique<State>(options)) {}
Simulator::Simulator(Simulator&& other) noexcept = default;
Simulator& Simulator::operator=(Simulator&& other) noexcept = default;
Simulator::~Simulator() = default;

void Simulator::run(std::span<const std::uint32_t> stream, std::span<const Bf16> a, std::span<const Bf16> b,
                    std::span<float> c) {
  run(stream, std::as_bytes(a), std::as_bytes(b), c);
}

void Simulator::run(std::span<const std::uint32_t> stream, std::span<const std::byte> a,
                    std::span<const std::byte> b, std::span<float> c) {
  if (state_->fault) throw DeviceFault(*state_->fault);
  const InstructionStream decoded = decode_stream(stream);
  check_header(decoded.header, state_->array.design.device);
  try {
    const sim::Work work =
        sim::interpret(decoded.ops, state_->array, {{words_in(a), words_in(b), words_in(c)}});
    state_->datapath.run(work, {a, b, c});
  } catch (const DeviceFault& fault) {
    state_->fault = fault;
    throw;
  }
}

bool Simulator::faulted() const { return state_->fault.has_value(); }

void Simulator::reset() {
  state_->array = state_->as_loaded;
  state_->fault.reset();
}

std::size_t Simulator::scratch_bytes() const { return state_->datapath.scratch_bytes(); }

}  // namespace xdna_gemm
