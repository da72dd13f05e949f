#include "gemm/dump.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "support/fail.hpp"
#include "xdna_gemm/file.hpp"

namespace xdna_gemm::cli {
namespace {

Matrix<float> cropped(Matrix<float> c, const std::filesystem::path& path, const DeviceBuffers& buffers) {
  const auto [m, k, n] = buffers.problem;
  if (c.rows() == m && c.cols() == n) return c;
  const OperandLayout layout = buffers.layout(Operand::c);
  if (c.rows() != layout.rows || (c.cols() != layout.cols && c.cols() != layout.pitch)) {
    fail(ErrorCode::bad_file, "{} is {}x{}, but C of {} is {}x{}, or {}x{} with its padding", path.string(),
         c.rows(), c.cols(), to_string(buffers.problem), m, n, layout.rows, layout.pitch);
  }
  Matrix<float> corner(m, n);
  for (Index row = 0; row < m; ++row) std::copy_n(&c(row, 0), n, &corner(row, 0));
  return corner;
}

}  // namespace

Dump read_dump(const std::filesystem::path& path, DeviceBuffers buffers, std::optional<ElementType> type,
               NpyIntegers integers) {
  const InputFile file(path);
  if (path.extension() == ".npy" ||
      file.read(0, std::min<std::uint64_t>(file.size_bytes(), 6)) == "\x93NUMPY") {
    if (type) fail(ErrorCode::invalid_argument, "{} states its own type: leave out --c-type", path.string());
    return {cropped(read_npy(path, integers), path, buffers)};
  }
  std::vector<std::string> sizes;
  for (const ElementType each : {ElementType::f32, ElementType::bf16}) {
    if (type.value_or(each) != each) continue;
    buffers.c_type = each;
    const Index bytes = buffers.layout(Operand::c).bytes();
    if (std::cmp_equal(bytes, file.size_bytes())) {
      const std::string raw = file.read(0, bytes);
      return {buffers.unpack(Operand::c, std::as_bytes(std::span(raw))), each};
    }
    sizes.push_back(fmt::format("{} bytes in {}", bytes, to_string(each)));
  }
  const OperandLayout layout = buffers.layout(Operand::c);
  fail(ErrorCode::bad_file,
       "{} has {} bytes, but C's buffer has {} rows of {}, which is {}: dump the whole buffer, or save the "
       "{}x{} result as .npy",
       path.string(), file.size_bytes(), layout.rows, layout.pitch, fmt::join(sizes, " or "),
       buffers.problem.m, buffers.problem.n);
}

}  // namespace xdna_gemm::cli
