// A and B from a user's .npy files.
#pragma once

#include <string>

#include "support/fail.hpp"
#include "xdna_gemm/npy.hpp"

namespace xdna_gemm::cli {

struct NpyOperands {
  NpyOperands(const std::string& a_path, const std::string& b_path, NpyIntegers integers)
      : a(read_npy(a_path, integers)), b(read_npy(b_path, integers)) {
    if (a.cols() == b.rows()) return;
    fail(ErrorCode::invalid_argument,
         "cannot multiply {} ({}x{}) by {} ({}x{}): B needs {} rows, one for each column of A{}", a_path,
         a.rows(), a.cols(), b_path, b.rows(), b.cols(), a.cols(),
         a.cols() == b.cols() ? "; save B transposed, or a vector as one column" : "");
  }

  Shape shape() const { return {a.rows(), a.cols(), b.cols()}; }

  Matrix<float> a;
  Matrix<float> b;
};

}  // namespace xdna_gemm::cli
