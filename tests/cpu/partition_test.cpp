// GPT-2's shapes on the 16 threads of a large laptop.

#include "backends/cpu/partition.hpp"

#include <doctest/doctest.h>

#include <atomic>

#include "backends/cpu/blocked_product.hpp"
#include "src/arithmetic/integer_check.hpp"
#include "tests/support/matrices.hpp"
#include "xdna_gemm/workload.hpp"

namespace xdna_gemm::test {
namespace {

constexpr int laptop_threads = 16;

std::atomic<Index> elements_packed;

void count_packed(InputView source, cpu::Word* /*to*/, Index /*stride*/) {
  elements_packed += source.rows() * source.cols();
}

}  // namespace

TEST_CASE("16 threads share each of GPT-2's shapes evenly and pack nothing twice") {
  for (const cpu::Geometry geometry : {cpu::Geometry{8, 48, 16, 2}, {8, 48, 16, 1}, {6, 16, 8, 1}}) {
    for (const WorkloadGemm& gemm : training_workload()) {
      INFO(to_string(gemm.shape), " in blocks ", geometry.tile_cols, " wide");
      const cpu::Load load =
          cpu::count_load(gemm.shape, cpu::choose_blocking(gemm.shape, geometry, laptop_threads, false));
      CHECK(load.busy_share >= 0.95);
      CHECK(load.times_packed == 1);
    }
  }
}

TEST_CASE("one register block keeps only one thread of four busy") {
  const Shape shape{8, 9000, 12};
  CHECK(cpu::count_load(shape, cpu::choose_blocking(shape, {8, 12, 4, 1}, 4, false)).busy_share == 0.25);
}

TEST_CASE("a load counts the elements that a run really packs") {
  const Shape shape{100, 70, 300};
  cpu::Toolkit toolkit(find_target(), {});
  toolkit.packer = {toolkit.kernels.geometry, count_packed, count_packed, find_target(), {}};
  toolkit.kernels.multiply = [](const cpu::Strip& /*strip*/) {};
  cpu::Blocking blocking = cpu::choose_blocking(shape, toolkit.kernels.geometry, 4, false);
  blocking.resident_parts = 3;

  const Matrix<float> a(shape.m, shape.k);
  const Matrix<float> b(shape.k, shape.n);
  Matrix<float> c(shape.m, shape.n);
  cpu::Workspace workspace;
  elements_packed = 0;
  cpu::run_blocked({a, b, nullptr, {c, {}}}, blocking, toolkit, workspace);
  CHECK(elements_packed == 70 * (100 + 3 * 300));
  CHECK(cpu::count_load(shape, blocking).times_packed == 2.5);
}

TEST_CASE("GPT-2's shapes are exact on small integers on 16 threads") {
  Random random(1);
  const Context context({.threads = laptop_threads});
  // A vocabulary of 6144 still gives each thread several slices, at an eighth of the work.
  const Matrix<float> values = small_integers(random, 6144, 768);
  for (const WorkloadGemm& gemm : training_workload({.vocabulary = 6144})) {
    const auto [m, k, n] = gemm.shape;
    const auto a = row_major(values.values().data() + 1, m, k);
    const auto b = row_major(values.values().data(), k, n);
    Matrix<float> c(m, n);
    context.gemm(a, b, c);
    CHECK_MESSAGE(count_inexact_rows(a, b, c, random) == 0, to_string(gemm.shape));
  }
}

}  // namespace xdna_gemm::test
