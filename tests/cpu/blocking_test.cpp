#include "backends/cpu/blocking.hpp"

#include <doctest/doctest.h>

#include "backends/cpu/blocked_product.hpp"
#include "backends/cpu/scratch_layout.hpp"
#include "tests/support/matrices.hpp"

namespace xdna_gemm::test {
namespace {

constexpr cpu::Geometry geometries[] = {{6, 16, 8, 1}, {8, 48, 16, 2}, {8, 48, 16, 1}, {8, 12, 4, 1}};

}  // namespace

TEST_CASE("any blocking gives the same bits") {
  Random random(1);
  for (int trial = 0; trial < 60; ++trial) {
    const Shape shape{uniform(random, 1, 130), uniform(random, 1, 400), uniform(random, 1, 130)};
    const Matrix<float> a = gaussian(random, shape.m, shape.k);
    const Matrix<float> b = gaussian(random, shape.k, shape.n);
    const Matrix<float> before = gaussian(random, shape.m, shape.n);
    for (const CpuTarget target : runnable_targets()) {
      Matrix<float> expected = before;
      Context({.threads = 1, .cpu_target = std::string(target.name())}).gemm(a, b, expected, {.beta = 2});

      // Blocks far smaller than the real ones, so that a small product has several of each.
      const cpu::Toolkit toolkit(target, {});
      cpu::Blocking blocking = cpu::choose_blocking(shape, toolkit.kernels.geometry, 1, false);
      blocking.threads = static_cast<int>(uniform(random, 1, 5));
      blocking.team = blocking.threads + static_cast<int>(uniform(random, 0, 1));
      blocking.tail_slices = uniform(random, 1, 3);
      blocking.tail_parts = uniform(random, 1, 3);
      blocking.piece_lines = blocking.resident_grain * uniform(random, 1, 2);
      blocking.resident_lines = blocking.resident_grain * uniform(random, 1, 4);
      blocking.step_depth = 64;
      blocking.span_depth = 64 * uniform(random, 1, 4);
      blocking.slices = uniform(random, 1, 3);
      blocking.slice_lines = blocking.streamed_grain * uniform(random, 1, 3);
      blocking.sweep_lines = blocking.slices * blocking.slice_lines;
      blocking.resident_parts = uniform(random, 1, 3);
      blocking.group_cols = toolkit.kernels.geometry.tile_cols * uniform(random, 1, 2);

      Matrix<float> c = before;
      cpu::Workspace workspace;
      cpu::run_blocked({a, b, {MatrixView<float>(c), {.beta = 2}}}, nullptr, blocking, toolkit, workspace);
      CHECK_MESSAGE(count_differences(c, expected) == 0, to_string(shape), " on ", target.name());
    }
  }
}

TEST_CASE("scratch memory stays under 16 MiB a thread at any size") {
  Random random(2);
  const auto any_size = [&] { return uniform(random, 1, Index{1} << uniform(random, 0, 20)); };
  for (int trial = 0; trial < 20000; ++trial) {
    const Shape shape = trial == 0 ? Shape{1, max_dimension, 1} : Shape{any_size(), any_size(), any_size()};
    const cpu::Geometry& geometry = geometries[trial % std::size(geometries)];
    const cpu::Blocking blocking = cpu::choose_blocking(shape, geometry, 1, trial % 5 == 0);
    const cpu::ScratchLayout scratch(shape, blocking, geometry);
    const Index words = scratch.resident_words() + scratch.span_sums_words() + scratch.slice_words() +
                        scratch.own_sums_words();
    REQUIRE_MESSAGE(4 * words < 16 << 20, to_string(shape));
  }
}

}  // namespace xdna_gemm::test
