#include <doctest/doctest.h>

#include <array>

#include "xdna_gemm/xdna_gemm.h"

TEST_CASE("C submits and batches and counts") {
  const xdna_gemm_option options[] = {
      {"backend", "sim"}, {"tile", "16x8x16"}, {"columns", "1"}, {"npu_share", "1"}};
  xdna_gemm_context* npu = nullptr;
  REQUIRE(xdna_gemm_context_create(options, 4, &npu) == XDNA_GEMM_OK);
  const std::array<float, 2> x{3, -2};
  std::array<float, 6> y{};
  const std::array inputs{xdna_gemm_input_f32(x.data(), 1, 1), xdna_gemm_input_f32(&x[1], 1, 1)};
  const auto out = [&](int i) { return xdna_gemm_output_f32(&y[i], 1, 1); };
  xdna_gemm_packed* packed = nullptr;
  xdna_gemm_pending* first = nullptr;
  xdna_gemm_pending* second = nullptr;
  xdna_gemm_epilogue relu = XDNA_GEMM_EPILOGUE_INIT;
  relu.activation = XDNA_GEMM_RELU;
  const std::array results{
      xdna_gemm_packed_create(npu, inputs[1], &packed),
      xdna_gemm_submit(npu, inputs[0], inputs[0], out(0), nullptr, &first),
      xdna_gemm_submit_packed(npu, inputs[0], packed, out(1), nullptr, &second),
      xdna_gemm_matmul_batch(npu, 2, inputs.data(), inputs.data(), std::array{out(2), out(3)}.data(),
                             nullptr),
      xdna_gemm_matmul_strided_batch(npu, 2, inputs[0], 1, inputs[0], 0, out(4), 1, &relu),
      xdna_gemm_wait(second),
      xdna_gemm_wait(first)};
  CHECK(results == decltype(results){});
  CHECK(y == std::array<float, 6>{9, -6, 9, 4, 9, 0});

  xdna_gemm_counters counters = XDNA_GEMM_COUNTERS_INIT;
  CHECK(xdna_gemm_context_counters(npu, XDNA_GEMM_NPU_SIDE, &counters) == XDNA_GEMM_OK);
  CHECK(counters.products == 6);
  CHECK(xdna_gemm_submit(npu, inputs[0], xdna_gemm_input_f32(x.data(), 2, 1), out(0), nullptr, &first) ==
        XDNA_GEMM_INVALID_ARGUMENT);
  CHECK(first == nullptr);
  xdna_gemm_packed_destroy(packed);
  xdna_gemm_context_destroy(npu);
}
