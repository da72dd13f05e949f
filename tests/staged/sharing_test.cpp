// Products in flight, and products that the NPU and the CPU share.
#include "backends/shared/split.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/random_program.hpp"

namespace xdna_gemm::test {
namespace {

constexpr Design narrow_blocks{.tile = {16, 8, 16}, .columns = 1};

TEST_CASE("submitted and shared and batched products equal their blocking parts") {
  Random random(1);
  const std::pair<std::optional<double>, Index> shares[] = {
      {std::nullopt, 40}, {0, 0}, {0.1, 0}, {0.3, 16}, {0.7, 32}, {0.95, 40}, {1, 40}};
  for (const Backend backend : {Backend::exact, Backend::sim}) {
    for (const auto& [share, columns] : shares) {
      const Context context({.backend = backend, .design = narrow_blocks, .npu_share = share});
      CHECK_MESSAGE(RandomProgram(context, 40, columns, random).run(40) == 0, to_string(backend), " ",
                    columns);
    }
  }
}

TEST_CASE("an automatic share follows the choices that it is given") {
  Random random(2);
  const Context context({.backend = Backend::sim, .design = narrow_blocks, .npu_share = automatic_share});
  CHECK(RandomProgram(context, 40, 0, random).run(4) == 0);  // too small to pay for a dispatch
  const std::vector<ShareChoice> kept{{{40, 40, 40}, 16}};
  context.keep_share_choices(kept);
  CHECK(RandomProgram(context, 40, 16, random).run(12) == 0);
  CHECK(context.share_choices() == kept);
  CHECK_ERROR(context.keep_share_choices(std::vector<ShareChoice>{{{1, 1, 4}, 5}}), "cannot take 5 columns");
}

TEST_CASE("the best split balances the sides and leaves a slow NPU out") {
  const auto best = [](double npu_seconds, double staging, shared::Caller caller) {
    const shared::Costs costs{
        1, 0, staging, [=](Index columns) { return npu_seconds * static_cast<double>(columns) / 1200; }};
    return shared::best_columns(1200, 100, costs, caller);
  };
  CHECK(best(1, 0.5, shared::Caller::waits) == 600);
  CHECK(best(1, 0.5, shared::Caller::submits) == 800);  // 1 - s + s/2 = s
  CHECK(best(0.16, 0.05, shared::Caller::submits) == 1100);
  CHECK(best(0.16, 0.05, shared::Caller::takes_turns) == 1200);  // the CPU has enough to do
  CHECK(best(1.0 / 3, 0, shared::Caller::waits) == 900);
  CHECK(best(10, 0.5, shared::Caller::submits) == 0);
  CHECK(best(0.01, 1, shared::Caller::waits) == 0);
}

TEST_CASE("counters give each side its own work and a dropped handle still finishes") {
  const Context context({.backend = Backend::sim, .design = narrow_blocks, .npu_share = 0.25});
  Matrix<float> ones(64, 64);
  std::ranges::fill(ones.values(), 1.0F);
  Matrix<float> c(64, 64);
  {
    const Pending pending = context.submit(ones, ones, c);
    CHECK(std::pair(c(0, 15), c(0, 16)) == std::pair(0.0F, 64.0F));
  }
  CHECK(c(0, 15) == 64);
  const auto [cpu, npu] = context.counters();
  CHECK(std::tuple(cpu.products, cpu.flops, npu.products, npu.flops) ==
        std::tuple(1, 2.0 * 64 * 64 * 48, 1, 2.0 * 64 * 64 * 16));
  CHECK(std::min({cpu.computing_seconds, npu.staging_seconds, npu.waiting_seconds, npu.finishing_seconds}) >
        0);
}

TEST_CASE("a bf16 result is the f32 result rounded") {
  Random random(4);
  const Matrix<float> a = gaussian(random, 13, 9);
  const Matrix<float> b = gaussian(random, 9, 1100);
  const Matrix<float> bias = gaussian(random, 1, 1100);
  const Matrix<float> before = reference_bf16(gaussian(random, 13, 1100));
  const Epilogue epilogue{.beta = 2, .bias = bias.values(), .activation = Activation::silu};
  for (const Context& context : {Context(), Context({.backend = Backend::exact}),
                                 Context({.backend = Backend::sim, .npu_share = 0.5})}) {
    Matrix<float> wide = before;
    context.gemm(a, b, wide, epilogue);
    for (const Layout layout : layouts) {
      const Strided<Bf16> narrow(before, layout);
      if (layout == Layout::cols) {
        context.submit(a, context.pack(b), narrow.view(), epilogue).wait();
      } else {
        context.gemm(a, b, narrow.view(), epilogue);
      }
      Matrix<float> widened(13, 1100);
      for (Index i = 0; i < std::ssize(widened.values()); ++i)
        widened.values()[i] = to_float(narrow.view()(i / 1100, i % 1100));
      CHECK(count_differences(widened, reference_bf16(wide)) == 0);
      CHECK(narrow.gaps_are_untouched());
    }
  }
}

TEST_CASE("a share that makes no sense is refused") {
  CHECK_ERROR(Context({.npu_share = 0.5}), "the cpu backend has no NPU");
  CHECK_ERROR(Context({.backend = Backend::sim, .npu_share = 50}), "from 0 to 1");
  for (const char* text : {"-1", "nan", "50%", "0,5", ""}) CHECK_ERROR(parse_npu_share(text), "from 0 to 1");
  CHECK(!Context({.backend = Backend::automatic, .npu_share = 0.5}).npu_share());
}

TEST_CASE("a strided batch is its products and a bad item stops all of them") {
  Random random(3);
  const Context context({.backend = Backend::sim, .design = narrow_blocks});
  const Matrix<float> a = gaussian(random, 11 * 3, 9);
  const Matrix<float> b = gaussian(random, 9, 5);
  Matrix<float> expected(11 * 3, 5);
  Matrix<float> c(11 * 3, 5);
  context.gemm(a, b, expected);
  context.gemm_batch({a.view().block(0, 0, 3, 9), b, c.view().block(0, 0, 3, 5)}, 11, {.a = 27, .c = 15});
  CHECK(count_differences(c, expected) == 0);
  CHECK_ERROR(context.gemm_batch(std::vector<BatchItem>{{a, b, c, {.beta = 1}}, {b, a, c}}),
              "product 1 of the batch");
  CHECK(count_differences(c, expected) == 0);
}

}  // namespace
}  // namespace xdna_gemm::test
