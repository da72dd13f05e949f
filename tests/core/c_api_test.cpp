#include <doctest/doctest.h>

#include <memory>
#include <string>
#include <vector>

#include "tests/support/matrices.hpp"
#include "xdna_gemm/context.hpp"
#include "xdna_gemm/xdna_gemm.h"

namespace xdna_gemm::test {
namespace {

using CContext = std::unique_ptr<xdna_gemm_context, decltype(&xdna_gemm_context_destroy)>;

CContext c_context(const std::vector<xdna_gemm_option>& options = {}) {
  xdna_gemm_context* context = nullptr;
  REQUIRE(xdna_gemm_context_create(options.data(), options.size(), &context) == XDNA_GEMM_OK);
  return {context, xdna_gemm_context_destroy};
}

xdna_gemm_input c_input(MatrixView<const float> view) {
  return {view.data, view.rows, view.cols, view.row_stride, view.col_stride, XDNA_GEMM_F32};
}

xdna_gemm_output c_output(MatrixView<float> view) {
  return {view.data, view.rows, view.cols, view.row_stride, view.col_stride};
}

std::string refusal(int code) {
  CHECK(code == XDNA_GEMM_INVALID_ARGUMENT);
  return xdna_gemm_last_error();
}

}  // namespace

TEST_CASE("sgemm follows CBLAS in both layouts and every transposition") {
  Random random(1);
  const Matrix<float> a = small_integers(random, 5, 7);
  const Matrix<float> b = small_integers(random, 7, 9);
  const Matrix<float> before = small_integers(random, 5, 9);
  const ReferenceProduct product = reference_product(a, b);
  Matrix<float> expected(5, 9);
  for (Index i = 0; i < 45; ++i)
    expected.values()[i] = static_cast<float>(2 * product.sum.values()[i] - before.values()[i]);

  for (int choice = 0; choice < 8; ++choice) {
    const bool by_cols = (choice & 1) != 0;
    const bool trans_a = (choice & 2) != 0;
    const bool trans_b = (choice & 4) != 0;
    const auto layout = [&](bool transposed) {
      return by_cols != transposed ? Layout::padded_cols : Layout::padded_rows;
    };
    const auto leading = [](MatrixView<float> view) {
      return static_cast<int>(view.row_stride * view.col_stride);
    };
    const Strided<float> a_stored(a, layout(trans_a));
    const Strided<float> b_stored(b, layout(trans_b));
    const Strided<float> c(before, layout(false));
    CHECK(xdna_gemm_sgemm(by_cols ? 102 : 101, trans_a ? 112 : 111, trans_b ? 113 : 111, 5, 9, 7, 2,
                          a_stored.view().data, leading(a_stored.view()), b_stored.view().data,
                          leading(b_stored.view()), -1, c.view().data, leading(c.view())) == XDNA_GEMM_OK);
    CHECK(count_differences(c.view(), expected) == 0);
  }
}

TEST_CASE("sgemm returns a code and a message for bad arguments") {
  float data[4] = {};
  float c[4] = {};
  CHECK(refusal(xdna_gemm_sgemm(0, 111, 111, 2, 2, 2, 1, data, 2, data, 2, 0, c, 2))
            .starts_with("the layout is 0"));
  CHECK(refusal(xdna_gemm_sgemm(101, 111, 1, 2, 2, 2, 1, data, 2, data, 2, 0, c, 2))
            .starts_with("trans_b is 1"));
  CHECK(refusal(xdna_gemm_sgemm(101, 111, 111, 2, 2, 2, 1, data, 1, data, 2, 0, c, 2)) ==
        "lda is 1 but must be at least 2");
  CHECK(refusal(xdna_gemm_sgemm(101, 111, 111, -2, 2, 2, 1, data, 2, data, 2, 0, c, 2))
            .ends_with("sizes start at 0"));
  CHECK(refusal(xdna_gemm_sgemm(101, 111, 111, 2, 2, 2, 1, c, 2, data, 2, 0, c, 2))
            .starts_with("C overlaps A"));
  CHECK(xdna_gemm_sgemm(101, 111, 111, 0, 0, 0, 1, nullptr, 1, nullptr, 1, 0, nullptr, 1) == XDNA_GEMM_OK);
}

TEST_CASE("C passes on strides and bf16 inputs and the whole epilogue") {
  Random random(2);
  const Matrix<float> a = small_integers(random, 5, 7);
  const Matrix<float> w = small_integers(random, 9, 7);
  const Matrix<float> bias = small_integers(random, 1, 9);
  const Matrix<float> before = small_integers(random, 5, 9);
  const ReferenceProduct product = reference_product(a, w.transposed());
  Matrix<float> sums(5, 9);
  for (Index i = 0; i < 45; ++i) {
    sums.values()[i] = static_cast<float>(2 * product.sum.values()[i] - before.values()[i] + bias(0, i % 9));
  }
  Matrix<float> activated = sums;
  Context().gemm(a, w.transposed(), activated, {.alpha = 0, .beta = 1, .activation = Activation::gelu});

  std::vector<std::uint16_t> w_bits;
  for (const float value : w.values()) w_bits.push_back(to_bf16(value).bits);
  const Strided<float> a_stored(a, Layout::padded_cols);
  const Strided<float> c(before, Layout::padded_cols);
  Matrix<float> kept(5, 9);
  xdna_gemm_epilogue epilogue = XDNA_GEMM_EPILOGUE_INIT;
  epilogue.alpha = 2;
  epilogue.beta = -1;
  epilogue.bias = bias.values().data();
  epilogue.activation = XDNA_GEMM_GELU;
  epilogue.pre_activation = xdna_gemm_output_f32(kept.values().data(), 5, 9);
  CHECK(xdna_gemm_matmul(c_context().get(), c_input(a_stored.view()),
                         xdna_gemm_transposed(xdna_gemm_input_bf16(w_bits.data(), 9, 7)), c_output(c.view()),
                         &epilogue) == XDNA_GEMM_OK);
  CHECK(count_differences(kept, sums) == 0);
  CHECK(count_differences(c.view(), activated) == 0);
}

TEST_CASE("C options choose the backend and the numerics") {
  const auto square = [](const CContext& context) {
    const float x = 1 + 0x1p-10F;  // bf16 rounds it to 1
    float y = 0;
    const xdna_gemm_input view = xdna_gemm_input_f32(&x, 1, 1);
    CHECK(xdna_gemm_matmul(context.get(), view, view, xdna_gemm_output_f32(&y, 1, 1), nullptr) == 0);
    return y;
  };
  CHECK(square(c_context()) == 1);
  CHECK(square(c_context({{"format", "f32"}, {"threads", "1"}})) == 1 + 0x1p-9F + 0x1p-20F);
  const CContext sim = c_context({{"backend", "sim"}, {"tile", "32x32x32"}, {"columns", "2"}});
  CHECK(std::string(xdna_gemm_context_backend(sim.get())) == "sim");
  const CContext chosen = c_context({{"backend", "auto"}});
  CHECK(std::string(xdna_gemm_context_backend(chosen.get())) == "cpu");
  CHECK(std::string(xdna_gemm_context_backend_reason(chosen.get())) == "no manifest was given");
  CHECK(xdna_gemm_version() == version());
}

TEST_CASE("C refuses a bad value of every option and leaves no context") {
  const CContext stale = c_context();
  const auto create = [&](xdna_gemm_option option) {
    xdna_gemm_context* context = stale.get();
    const int code = xdna_gemm_context_create(&option, 1, &context);
    CHECK(context == nullptr);
    return code;
  };
  for (const char* name : {"backend", "manifest", "family", "threads", "cpu_target", "device", "format",
                           "rounding", "tile", "columns", "b_layout", "c_buffers"}) {
    CHECK(create({name, "2-odd"}) != XDNA_GEMM_OK);
    CHECK(std::string(xdna_gemm_last_error()).find("2-odd") != std::string::npos);
  }
  CHECK(create({"columns", "3"}) == XDNA_GEMM_ILLEGAL_DESIGN);
  CHECK(refusal(create({"speed", "1"})).starts_with("there is no option 'speed': use one of backend, man"));
  CHECK(refusal(create({nullptr, "1"})) == "an option's name must not be NULL");
  CHECK(refusal(create({"tile", nullptr})) == "the value of the option tile must not be NULL");
}

TEST_CASE("each numeric C option reaches its own field") {
  const auto complaint = [](xdna_gemm_option option) {
    xdna_gemm_context* context = nullptr;
    CHECK(xdna_gemm_context_create(&option, 1, &context) != XDNA_GEMM_OK);
    xdna_gemm_context_destroy(context);
    return std::string(xdna_gemm_last_error());
  };
  CHECK(complaint({"threads", "-5"}).starts_with("cannot use -5 threads"));
  CHECK(complaint({"columns", "5"}).starts_with("npu1 cannot use 5 columns"));
  CHECK(complaint({"c_buffers", "5"}).starts_with("a core cannot have 5 C buffers"));
}

TEST_CASE("C has one default context") {
  const xdna_gemm_context* first = nullptr;
  const xdna_gemm_context* second = nullptr;
  REQUIRE(xdna_gemm_default_context(&first) == XDNA_GEMM_OK);
  REQUIRE(xdna_gemm_default_context(&second) == XDNA_GEMM_OK);
  CHECK(first != nullptr);
  CHECK(first == second);
}

TEST_CASE("a C packed product takes an epilogue and a failed packing leaves nothing") {
  const CContext context = c_context();
  const float three = 3;
  const xdna_gemm_input x = xdna_gemm_input_f32(&three, 1, 1);
  xdna_gemm_packed* packed = nullptr;
  REQUIRE(xdna_gemm_packed_create(context.get(), x, &packed) == XDNA_GEMM_OK);
  float c = 100;
  xdna_gemm_epilogue epilogue = XDNA_GEMM_EPILOGUE_INIT;
  epilogue.beta = -1;
  CHECK(xdna_gemm_matmul_packed(context.get(), x, packed, xdna_gemm_output_f32(&c, 1, 1), &epilogue) == 0);
  CHECK(c == -91);

  xdna_gemm_packed* failed = packed;
  CHECK(xdna_gemm_packed_create(context.get(), xdna_gemm_input_f32(nullptr, 1, 1), &failed) != XDNA_GEMM_OK);
  CHECK(failed == nullptr);
  xdna_gemm_packed_destroy(packed);
}

TEST_CASE("a C packed matrix is a snapshot for one context") {
  const float a = 3;
  float b = 5;
  float c = 0;
  CContext context = c_context();
  xdna_gemm_packed* packed = nullptr;
  const auto multiply = [&](const CContext& on) {
    return xdna_gemm_matmul_packed(on.get(), xdna_gemm_input_f32(&a, 1, 1), packed,
                                   xdna_gemm_output_f32(&c, 1, 1), nullptr);
  };
  CHECK(refusal(multiply(context)) == "the packed matrix must not be NULL");
  REQUIRE(xdna_gemm_packed_create(context.get(), xdna_gemm_input_f32(&b, 1, 1), &packed) == XDNA_GEMM_OK);
  b = 7;
  CHECK(multiply(context) == XDNA_GEMM_OK);
  CHECK(c == 15);
  CHECK(xdna_gemm_packed_refill(packed, xdna_gemm_input_f32(&b, 1, 1)) == XDNA_GEMM_OK);
  CHECK(multiply(context) == XDNA_GEMM_OK);
  CHECK(c == 21);
  CHECK(refusal(multiply(c_context())).starts_with("B was not packed by this context"));
  context.reset();
  xdna_gemm_packed_destroy(packed);
}

TEST_CASE("C refuses null pointers and unknown constants") {
  const CContext context = c_context();
  const float one = 1;
  float result = 9;
  xdna_gemm_input x = xdna_gemm_input_f32(&one, 1, 1);
  const xdna_gemm_output c = xdna_gemm_output_f32(&result, 1, 1);
  xdna_gemm_context* made = nullptr;
  xdna_gemm_packed* packed = nullptr;
  for (const int code :
       {xdna_gemm_context_create(nullptr, 0, nullptr), xdna_gemm_context_create(nullptr, 1, &made),
        xdna_gemm_default_context(nullptr), xdna_gemm_matmul(nullptr, x, x, c, nullptr),
        xdna_gemm_matmul(context.get(), x, xdna_gemm_input_f32(nullptr, 1, 1), c, nullptr),
        xdna_gemm_matmul(context.get(), x, x, xdna_gemm_output_f32(nullptr, 1, 1), nullptr),
        xdna_gemm_matmul_packed(nullptr, x, nullptr, c, nullptr),
        xdna_gemm_packed_create(nullptr, x, &packed), xdna_gemm_packed_create(context.get(), x, nullptr),
        xdna_gemm_packed_refill(nullptr, x)}) {
    CHECK(code == XDNA_GEMM_INVALID_ARGUMENT);
  }
  CHECK(xdna_gemm_context_backend(nullptr) == nullptr);
  CHECK(std::string(xdna_gemm_last_error()) == "the context must not be NULL");
  xdna_gemm_context_destroy(nullptr);
  xdna_gemm_packed_destroy(nullptr);

  xdna_gemm_epilogue epilogue{};
  const auto multiply = [&] { return refusal(xdna_gemm_matmul(context.get(), x, x, c, &epilogue)); };
  CHECK(multiply().starts_with("the epilogue's struct_bytes is 0"));
  epilogue = XDNA_GEMM_EPILOGUE_INIT;
  epilogue.activation = 7;
  CHECK(multiply().starts_with("the activation is 7"));
  epilogue.activation = XDNA_GEMM_GELU;
  x.type = 2;
  CHECK(multiply().ends_with("type is 2: use XDNA_GEMM_F32 or XDNA_GEMM_BF16"));
  CHECK(result == 9);
}

}  // namespace xdna_gemm::test
