#include "src/cache/digest.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace xdna_gemm::detail {

std::uint64_t digest_of(InputView matrix) {
  const Index row_bytes = matrix.cols() * matrix.element_bytes();
  if (matrix.row_stride() == matrix.cols()) return XXH3_64bits(matrix.data(), matrix.rows() * row_bytes);
  std::uint64_t digest = 0;
  for (Index row = 0; row < matrix.rows(); ++row)
    digest = XXH3_64bits_withSeed(matrix.block(row, 0, 1, 1).data(), row_bytes, digest);
  return digest;
}

}  // namespace xdna_gemm::detail
