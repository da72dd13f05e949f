// Telling whether a matrix has changed, at the speed of reading it.
#pragma once

#include <cstdint>

#include "xdna_gemm/matrix.hpp"

namespace xdna_gemm::detail {

// A hash of every byte of a matrix with contiguous rows. A change goes unseen with a chance of about 2^-64.
std::uint64_t digest_of(InputView matrix);

}  // namespace xdna_gemm::detail
