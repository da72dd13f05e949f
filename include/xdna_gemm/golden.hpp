// Test vectors for anyone's NPU GEMM, as matrices and as the bytes of the device's buffers. A design here
// need only pass check_reference_design(), and a problem is one launch, padded to the design's blocks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "xdna_gemm/layout.hpp"
#include "xdna_gemm/verify.hpp"

namespace xdna_gemm {

struct XDNA_GEMM_API DeviceBuffers {
  Shape problem = {};
  Design design = {};
  ElementType c_type = ElementType::f32;

  Shape padded() const;
  OperandLayout layout(Operand operand) const;

  // The matrix has the problem's size, without padding.
  std::vector<std::byte> pack(Operand operand, InputView matrix) const;

  // Throws unless there are exactly layout(operand).bytes().
  Matrix<float> unpack(Operand operand, std::span<const std::byte> bytes) const;
};

// What bfp16 makes of A, whose blocks lie along its rows, or of B, whose blocks lie down its columns.
XDNA_GEMM_API Matrix<float> quantise_bfp16(Operand operand, InputView matrix,
                                           Rounding rounding = Rounding::ties_to_even);

enum class GoldenInputs {
  random,    // uniform from -1 to 1, and already rounded to bf16
  integers,  // so small that every arithmetic and every order gives the same sums
};

struct GoldenOptions {
  Design design = {};
  ElementType c_type = ElementType::f32;
  GoldenInputs inputs = GoldenInputs::random;  // this and the seed are for a shape alone
  std::uint64_t seed = 1;
  int threads = 0;
};

struct Golden {
  DeviceBuffers buffers = {};
  Matrix<float> a = {};
  Matrix<float> b = {};
  Matrix<float> c = {};  // the model's bits, rounded once if c_type is bf16
};

// A seed gives the same inputs on every machine.
XDNA_GEMM_API Golden make_golden(Shape problem, const GoldenOptions& options = {});
XDNA_GEMM_API Golden make_golden(InputView a, InputView b, const GoldenOptions& options = {});

// A, B and C, each as .npy and .bin, and then golden.json. It makes the folder.
XDNA_GEMM_API void write_golden(const std::filesystem::path& folder, const Golden& golden);
XDNA_GEMM_API Golden read_golden(const std::filesystem::path& folder);

XDNA_GEMM_API std::string_view to_string(ElementType type);
XDNA_GEMM_API ElementType parse_element_type(std::string_view name);
XDNA_GEMM_API GoldenInputs parse_golden_inputs(std::string_view name);

}  // namespace xdna_gemm
