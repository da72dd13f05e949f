// Matrices in NumPy's .npy format.
#pragma once

#include <filesystem>

#include "xdna_gemm/export.h"
#include "xdna_gemm/matrix.hpp"

namespace xdna_gemm {

// Reads versions 1 to 3: bfloat16 (as ml_dtypes saves it), float16, float32 or float64, in either byte order,
// in C or Fortran order. A vector becomes one row. float64 is rounded to the nearest f32, as by
// astype(np.float32), so a bf16 product rounds such a value twice.
XDNA_GEMM_API Matrix<float> read_npy(const std::filesystem::path& path);

// What an array of uint16 or int16 holds. Only its owner knows.
enum class NpyIntegers { refused, bf16_bits };
XDNA_GEMM_API Matrix<float> read_npy(const std::filesystem::path& path, NpyIntegers integers);

// Writes float32 in C order, atomically.
XDNA_GEMM_API void write_npy(const std::filesystem::path& path, const Matrix<float>& matrix);

}  // namespace xdna_gemm
