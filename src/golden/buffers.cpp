// A problem's matrices as the device holds them.
#include <cstring>

#include "src/base/names.hpp"
#include "src/front/operands.hpp"
#include "src/verify/factors.hpp"
#include "xdna_gemm/golden.hpp"

namespace xdna_gemm {
namespace {

constexpr EnumNames<ElementType, 2> element_type_names{"type", {"f32", "bf16"}};

Position size_of(Operand operand, Shape problem) {
  return {operand == Operand::b ? problem.k : problem.m, operand == Operand::a ? problem.k : problem.n};
}

}  // namespace

Shape DeviceBuffers::padded() const {
  check_reference_design(design);
  check_shape(problem);
  if (std::min({problem.m, problem.k, problem.n}) == 0)
    fail(ErrorCode::invalid_argument, "{} is empty, so it has no buffers: use positive sizes",
         to_string(problem));
  const Shape block = design.block();
  return {round_up(problem.m, block.m), round_up(problem.k, block.k), round_up(problem.n, block.n)};
}

OperandLayout DeviceBuffers::layout(Operand operand) const {
  OperandLayout result = operand_layout(operand, padded(), design);
  if (operand == Operand::c && c_type == ElementType::bf16) result.storage = Storage::bf16_rows;
  return result;
}

std::vector<std::byte> DeviceBuffers::pack(Operand operand, InputView matrix) const {
  const OperandLayout stored = layout(operand);
  const auto [rows, cols] = size_of(operand, problem);
  check_input(to_string(operand), matrix);
  if (matrix.rows() != rows || matrix.cols() != cols) {
    fail(ErrorCode::invalid_argument, "{} is {}x{}, but must be {}x{} for {}", to_string(operand),
         matrix.rows(), matrix.cols(), rows, cols, to_string(problem));
  }
  std::vector<std::byte> bytes(stored.bytes());
  if (stored.storage != Storage::f32_rows) {
    stored.pack(matrix, bytes);
    return bytes;
  }
  const Matrix<float> values = verify::widened(matrix);
  for (Index row = 0; row < rows; ++row)
    std::memcpy(&bytes[stored.bytes_of(row, 0, 1, cols).offset], &values(row, 0), cols * sizeof(float));
  return bytes;
}

Matrix<float> DeviceBuffers::unpack(Operand operand, std::span<const std::byte> bytes) const {
  const OperandLayout stored = layout(operand);
  if (std::ssize(bytes) != stored.bytes()) {
    fail(ErrorCode::invalid_argument, "the buffer has {} bytes, but {} of {} takes {}: {}x{} as {}",
         bytes.size(), to_string(operand), to_string(problem), stored.bytes(), stored.rows, stored.pitch,
         to_string(stored.storage));
  }
  const auto [rows, cols] = size_of(operand, problem);
  Matrix<float> matrix(rows, cols);
  stored.unpack(bytes, matrix);
  return matrix;
}

Matrix<float> quantise_bfp16(Operand operand, InputView matrix, Rounding rounding) {
  if (operand == Operand::c) fail(ErrorCode::invalid_argument, "C is never in bfp16: name A or B");
  check_input(to_string(operand), matrix);
  const bool turns = operand == Operand::b;
  const Matrix<Bf16> lines =
      verify::converted(turns ? matrix.transposed() : matrix, {Format::bfp16, rounding});
  return verify::widened(turns ? lines.transposed() : lines.view());
}

std::string_view to_string(ElementType type) { return element_type_names.name(type); }
ElementType parse_element_type(std::string_view name) { return element_type_names.parse(name); }

}  // namespace xdna_gemm
