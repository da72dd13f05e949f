// GPT-2's shapes on the 16 threads of a large laptop.

#include "backends/cpu/partition.hpp"

#include <doctest/doctest.h>

#include <atomic>

#include "backends/cpu/blocked_product.hpp"
#include "support/integer_check.hpp"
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

// A step's products, each weighed by its time.
double busy_share_of_step(const cpu::Geometry& geometry, const std::vector<double>& speeds) {
  double work = 0;
  double time = 0;
  for (const WorkloadGemm& gemm : training_workload()) {
    const cpu::Blocking blocking =
        cpu::choose_blocking(gemm.shape, geometry, static_cast<int>(speeds.size()), false);
    const double macs = 1.0 * gemm.calls * gemm.shape.m * gemm.shape.k * gemm.shape.n;
    work += macs;
    time += macs / cpu::count_load(gemm.shape, blocking, speeds).busy_share;
  }
  return work / time;
}

TEST_CASE("by count a team stays busy in a GPT-2 step on unequal cores and with one held up") {
  std::vector<double> strix(12, 0.65);
  std::fill_n(strix.begin(), 4, 1);
  std::vector<double> held_up = strix;
  held_up[0] = 0.5;
  for (const cpu::Geometry geometry : {cpu::Geometry{8, 48, 16, 2}, {8, 48, 16, 1}, {6, 16, 8, 1}}) {
    INFO("in blocks ", geometry.tile_cols, " wide");
    CHECK(busy_share_of_step(geometry, std::vector<double>(laptop_threads, 1)) >= 0.95);
    CHECK(busy_share_of_step(geometry, strix) >= 0.9);
    CHECK(busy_share_of_step(geometry, held_up) >= 0.85);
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
  blocking.tail_parts = 1;

  const Matrix<float> a(shape.m, shape.k);
  const Matrix<float> b(shape.k, shape.n);
  Matrix<float> c(shape.m, shape.n);
  cpu::Workspace workspace;
  elements_packed = 0;
  cpu::run_blocked({a, b, {MatrixView<float>(c), {}}}, nullptr, blocking, toolkit, workspace);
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
