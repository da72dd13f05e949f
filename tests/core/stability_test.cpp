// What lets a program outlive the release that it was compiled against.
#include <doctest/doctest.h>

#include <string>

#include "xdna_gemm/context.hpp"
#include "xdna_gemm/xdna_gemm.h"

namespace xdna_gemm::test {

TEST_CASE("a device with a corrected constant is still that device") {
  Device older = npu2;
  older.costs.dispatch_seconds *= 2;
  CHECK(older == find_device("npu2"));
  CHECK(older != npu1);
}

TEST_CASE("an epilogue from a later header works unless it uses a new field") {
  struct {
    xdna_gemm_epilogue known = XDNA_GEMM_EPILOGUE_INIT;
    std::int64_t newer = 0;
  } later;
  later.known.struct_bytes = sizeof later;
  later.known.alpha = 2;
  const xdna_gemm_context* context = nullptr;
  REQUIRE(xdna_gemm_default_context(&context) == XDNA_GEMM_OK);
  const float three = 3;
  float c = 0;
  const auto multiply = [&] {
    const xdna_gemm_input x = xdna_gemm_input_f32(&three, 1, 1);
    return xdna_gemm_matmul(context, x, x, xdna_gemm_output_f32(&c, 1, 1), &later.known);
  };
  CHECK(multiply() == XDNA_GEMM_OK);
  CHECK(c == 18);
  later.newer = 1;
  CHECK(multiply() == XDNA_GEMM_UNSUPPORTED);
}

}  // namespace xdna_gemm::test
