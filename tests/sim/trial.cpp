#include "tests/sim/trial.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <utility>

namespace xdna_gemm::test {
namespace {

std::vector<Bf16> by_rows(MatrixView<const float> matrix) {
  std::vector<Bf16> values;
  for (Index row = 0; row < matrix.rows; ++row) {
    for (Index col = 0; col < matrix.cols; ++col) values.push_back(to_bf16(matrix(row, col)));
  }
  return values;
}

template <class Matches>
std::vector<Index> indices_of(const std::vector<Op>& ops, Matches matches) {
  std::vector<Index> found;
  for (std::size_t i = 0; i < ops.size(); ++i) {
    if (matches(ops[i])) found.push_back(static_cast<Index>(i));
  }
  return found;
}

}  // namespace

std::vector<Bf16> packed(Operand operand, InputView matrix, Shape launch, const Design& design) {
  const OperandLayout layout = operand_layout(operand, launch, design);
  std::vector<Bf16> buffer(layout.bytes() / sizeof(Bf16));
  layout.pack(matrix, std::as_writable_bytes(std::span(buffer)));
  return buffer;
}

Trial::Trial(Shape launch, const Design& design, std::optional<Placement> placement)
    : options{.design = design, .placement = std::move(placement), .threads = 1},
      stream(decode_stream(
          encode_stream(launch, design, options.placement.value_or(default_placement(design))))),
      c(launch.m, operand_layout(Operand::c, launch, design).pitch) {
  Random random(static_cast<std::uint64_t>(launch.m + launch.k + launch.n));
  const Matrix<float> left = small_integers(random, launch.m, launch.k);
  const Matrix<float> right = small_integers(random, launch.k, launch.n);
  if (design.dataflow == Dataflow::plain) {
    a = by_rows(left);
    b = by_rows(design.b_layout == BLayout::row ? right.view() : right.transposed());
  } else {
    a = packed(Operand::a, left, launch, design);
    b = packed(Operand::b, right, launch, design);
  }
  expected = reference_product(left, right).sum;
}

void Trial::run_on(Simulator& simulator) {
  std::ranges::fill(c.values(), unwritten);
  simulator.run(assemble_stream(stream), a, b, c.values());
}

Index Trial::wrong_elements() const {
  Index wrong = 0;
  for (Index row = 0; row < expected.rows(); ++row) {
    for (Index col = 0; col < expected.cols(); ++col) wrong += double{c(row, col)} != expected(row, col);
  }
  return wrong;
}

bool Trial::c_is_untouched() const {
  return std::ranges::count(c.values(), unwritten) == std::ssize(c.values());
}

std::optional<Fault> Trial::fault() {
  Simulator simulator(options);
  return fault_on(simulator);
}

std::optional<Fault> Trial::fault_on(Simulator& simulator) {
  try {
    run_on(simulator);
    return std::nullopt;
  } catch (const DeviceFault& error) {
    CHECK(error.code() == ErrorCode::device_fault);
    CHECK(c_is_untouched());
    return error.fault();
  }
}

std::vector<Index> Trial::ops_at(std::uint32_t address) const {
  const auto names_address = [&](const auto& op) {
    if constexpr (requires { op.address; }) return op.address == address;
    return false;
  };
  return indices_of(stream.ops, [&](const Op& op) { return std::visit(names_address, op); });
}

std::vector<Index> Trial::waits() const {
  return indices_of(stream.ops, [](const Op& op) { return std::holds_alternative<WaitOp>(op); });
}

}  // namespace xdna_gemm::test
