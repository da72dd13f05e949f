// Packed and kept matrices through the C API.
#include <doctest/doctest.h>

#include <array>

#include "xdna_gemm/xdna_gemm.h"

namespace xdna_gemm::test {

TEST_CASE("C packs and keeps a matrix for both directions") {
  const xdna_gemm_option options[] = {{"backend", "sim"}, {"cache_bytes", "20_000"}};
  xdna_gemm_context* context = nullptr;
  REQUIRE(xdna_gemm_context_create(options, 2, &context) == XDNA_GEMM_OK);
  using Row = std::array<float, 2>;
  const Row x{1, 10};
  std::array<float, 4> w{1, 2, 3, 4};
  Row y{};
  const xdna_gemm_input a = xdna_gemm_input_f32(x.data(), 1, 2);
  const xdna_gemm_input b = xdna_gemm_input_f32(w.data(), 2, 2);
  const xdna_gemm_output c = xdna_gemm_output_f32(y.data(), 1, 2);

  xdna_gemm_packed* packed = nullptr;
  xdna_gemm_packed* turned = nullptr;
  REQUIRE(xdna_gemm_packed_create(context, b, &packed) == XDNA_GEMM_OK);
  REQUIRE(xdna_gemm_packed_transposed(packed, &turned) == XDNA_GEMM_OK);
  xdna_gemm_packed_destroy(packed);
  CHECK(xdna_gemm_matmul_packed(context, a, turned, c, nullptr) == XDNA_GEMM_OK);
  CHECK(y == Row{21, 43});
  xdna_gemm_packed_destroy(turned);

  xdna_gemm_kept* kept = nullptr;
  CHECK(xdna_gemm_kept_create(context, b, 3, &kept) == XDNA_GEMM_INVALID_ARGUMENT);
  REQUIRE(xdna_gemm_kept_create(context, b, XDNA_GEMM_CHANGES_ANNOUNCED, &kept) == XDNA_GEMM_OK);
  CHECK(xdna_gemm_matmul(context, a, xdna_gemm_transposed(b), c, nullptr) == XDNA_GEMM_OK);
  CHECK(xdna_gemm_matmul(context, a, b, c, nullptr) == XDNA_GEMM_OK);
  w[0] = 5;
  CHECK(xdna_gemm_matmul(context, a, b, c, nullptr) == XDNA_GEMM_INVALID_ARGUMENT);
  CHECK(xdna_gemm_refresh(context, b) == XDNA_GEMM_OK);
  CHECK(xdna_gemm_matmul(context, a, b, c, nullptr) == XDNA_GEMM_OK);
  CHECK(y == Row{35, 42});
  size_t bytes = 0;
  CHECK(xdna_gemm_context_cached_bytes(context, &bytes) == XDNA_GEMM_OK);
  CHECK(bytes == 64 * 128 * 2);  // the budget holds one B of the default design, 64 x 128
  xdna_gemm_context_destroy(context);
  xdna_gemm_kept_destroy(kept);
}

}  // namespace xdna_gemm::test
