// The sim backend, from a caller's matrices through streams and back, against the exact backend.

#include <doctest/doctest.h>

#include "backends/staged/host_buffer.hpp"
#include "backends/staged/idle_driver.hpp"
#include "backends/staged/staged_engine.hpp"
#include "tests/support/matrices.hpp"
#include "tests/support/same_bits.hpp"
#include "tests/support/scratch_folder.hpp"
#include "xdna_gemm/manifest.hpp"
#include "xdna_gemm/workload.hpp"

namespace xdna_gemm::test {
namespace {

Context simulated(const Design& design) { return Context({.backend = Backend::sim, .design = design}); }

}  // namespace

TEST_CASE("sim equals exact on ragged shapes over both devices and every column count and both B layouts") {
  Random random(1);
  for (const Design& arithmetic :
       {Design{}, Design{.device = npu2}, Design{.device = npu2, .format = Format::bfp16}}) {
    for (int columns = 1; columns <= arithmetic.device.columns; columns *= 2) {
      for (const BLayout layout : {BLayout::col, BLayout::row}) {
        Design design = arithmetic;
        design.tile = {16, 8 * uniform(random, 1, 3), 16};
        design.columns = columns;
        design.b_layout = layout;
        const Context context = simulated(design);
        for (int trial = 0; trial < 3; ++trial) {
          check_same_as_exact(
              context, {uniform(random, 1, 200), uniform(random, 1, 60), uniform(random, 1, 150)}, random);
        }
      }
    }
  }
}

TEST_CASE("sim equals exact where a plan cuts M and N") {
  Random random(2);
  const Design design{.tile = {16, 8, 16}, .columns = 1};
  const Context context = simulated(design);
  for (const Shape shape : {Shape{70, 9, 3100}, Shape{33000, 9, 5}}) {
    CHECK(make_plan(shape, design).launches.size() >= 3);
    check_same_as_exact(context, shape, random);
  }
}

TEST_CASE("sim equals exact where a plan cuts K") {
  Random random(3);
  Design design{.tile = {16, 8, 16}, .columns = 1};
  design.device.shim.max_length_words = 64 * 64 / 2;  // so that a small K is too long for one transfer of A
  const Shape shape{70, 150, 40};
  REQUIRE(make_plan(shape, design).grid.k == 3);
  check_same_as_exact(simulated(design), shape, random);
}

TEST_CASE("an A that several launches read is staged once") {
  struct Counted : staged::HostBuffer {
    Counted(Index bytes, Index& its_total) : HostBuffer(bytes), total(its_total) {}
    void sync_to_device(Index /*offset_bytes*/, Index bytes) override { total += bytes; }
    Index& total;
  };
  struct Counting : staged::Driver {
    explicit Counting(Index& its_total) : total(its_total) {}
    std::unique_ptr<staged::HardwareContext> load(const staged::Image& image) override {
      return idle->load(image);
    }
    staged::SharedBuffer allocate(Operand operand, Index bytes) override {
      return operand == Operand::a ? std::make_shared<Counted>(bytes, total) : idle->allocate(operand, bytes);
    }
    std::unique_ptr<Driver> idle = staged::make_idle_driver();
    Index& total;
  };
  Design design{.tile = {16, 8, 16}, .columns = 1};
  design.device.shim.max_length_words = 64 * 64 / 2;
  const Shape shape{128, 168, 2048};
  const Shape grid = make_plan(shape, design).grid;
  REQUIRE(std::min(grid.k, grid.n) > 1);
  Index staged_bytes = 0;
  Matrix<float> c(shape.m, shape.n);
  detail::Engine::as_context(
      staged::make_engine(detail::resolve({.design = design}), std::make_unique<Counting>(staged_bytes)))
      .gemm(Matrix<float>(shape.m, shape.k), Matrix<float>(shape.k, shape.n), c);
  CHECK(staged_bytes == 2 * shape.m * shape.k);
  Random random(3);
  check_same_as_exact(simulated(design), shape, random);
}

TEST_CASE("exact and sim cut K where the launches of the manifest's family do") {
  const ScratchFolder folder;
  const Design design{.tile = {32, 8, 16}, .columns = 1};
  // The narrow family then holds a launch 16 deep, and the wide one a launch 24 deep.
  const std::vector<ProblemRequest> listed{{{1, 16, 16}}, {{200, 24, 16}}};
  write_manifest(folder.path(), make_manifest(listed, {design, Toolchain::whole_array, true}));
  Random random(7);
  for (const auto& [rows, slice_depth] : {std::pair<Index, Index>{9, 16}, {200, 24}}) {
    const Matrix<float> a = gaussian(random, rows, 48);
    const Matrix<float> b = gaussian(random, 48, 16);
    Matrix<float> expected(rows, 16);
    for (Index k = 0; k < 48; k += slice_depth) {
      Context({.backend = Backend::exact})
          .gemm(a.view().block(0, k, rows, slice_depth), b.view().block(k, 0, slice_depth, 16), expected,
                {.beta = 1});
    }
    for (const Backend backend : {Backend::exact, Backend::sim}) {
      Matrix<float> c(rows, 16);
      Context({.backend = backend, .manifest = folder.path()}).gemm(a, b, c);
      CHECK_MESSAGE(count_differences(c, expected) == 0, to_string(backend), " with ", rows, " rows");
    }
  }
}

TEST_CASE("the identity puts every element of B in its place on every column count") {
  Matrix<float> identity(256, 256);
  Matrix<float> rows(256, 256);  // bf16 holds an index exactly, but not a pair of them
  for (Index i = 0; i < 256; ++i) {
    identity(i, i) = 1;
    for (Index j = 0; j < 256; ++j) rows(i, j) = static_cast<float>(i);
  }
  for (const int columns : {1, 2, 4, 8}) {
    const Context context = simulated({.device = columns == 8 ? npu2 : npu1, .columns = columns});
    for (const MatrixView<float> indices : {rows.view(), rows.transposed()}) {
      Matrix<float> c(256, 256);
      context.gemm(identity, indices, c);
      CHECK(count_differences(c, indices) == 0);
    }
  }
}

TEST_CASE("one context serves 27 shapes with the paper's design in bounded memory") {
  Random random(4);
  const Context context = simulated({});
  check_same_as_exact(context, {64, 128, 64}, random);
  const std::size_t scratch = context.scratch_bytes();
  for (const Index m : {1, 33, 64}) {
    for (const Index k : {1, 64, 65}) {
      for (const Index n : {1, 64, 127}) check_same_as_exact(context, {m, k, n}, random);
    }
  }
  CHECK(context.scratch_bytes() == scratch);
}

TEST_CASE("resident weights follow a refill and a change of plan") {
  Random random(5);
  Design design{.tile = {16, 8, 16}, .columns = 1};
  design.device.shim.max_stride_words = 64 * 32;  // past one row block, a launch may then be only 32 wide
  REQUIRE(make_plan({1, 20, 100}, design).grid.n != make_plan({600, 20, 100}, design).grid.n);
  const Context context = simulated(design);
  PackedMatrix packed = context.pack(gaussian(random, 20, 100));
  for (const Index rows : {1, 1, 600, 600, 2}) {
    const Matrix<float> a = gaussian(random, rows, 20);
    const Matrix<float> b = gaussian(random, 20, 100);
    Matrix<float> expected(rows, 100);
    Matrix<float> c(rows, 100);
    Context({.backend = Backend::exact, .design = design}).gemm(a, b, expected);
    packed.refill(b);
    for (int use = 0; use < 2; ++use) {
      context.gemm(a, packed, c);
      CHECK(count_differences(c, expected) == 0);
    }
  }
}

TEST_CASE("a packed B gives its own bits under any toolchain and cut and count of rows") {
  Random random(8);
  const Design design{.tile = {32, 8, 16}, .columns = 1};
  for (int trial = 0; trial < 8; ++trial) {
    const Toolchain toolchain =
        std::array{Toolchain::whole_array, Toolchain::iron, Toolchain::builtin}[trial % 4 % 3];
    // Past 1024 columns, N is cut. A listed shape may end in a narrower launch, where other rows get a full
    // one.
    const Shape listed{uniform(random, 1, 9), uniform(random, 1, 16), uniform(random, 900, 2200)};
    const ScratchFolder folder;
    write_manifest(folder.path(), make_manifest(std::vector<ProblemRequest>{{listed}}, {design, toolchain}));
    const Context context({.backend = Backend::sim, .manifest = folder.path(), .threads = 1});
    const Matrix<float> b = gaussian(random, listed.k, listed.n);
    const PackedMatrix packed = context.pack(b);
    for (const Index rows : {listed.m, uniform(random, 10, 300), listed.m}) {
      const Matrix<float> a = gaussian(random, rows, b.rows());
      Matrix<float> expected(a.rows(), b.cols());
      Matrix<float> c(a.rows(), b.cols());
      Context({.backend = Backend::exact, .manifest = folder.path()}).gemm(a, b, expected);
      context.gemm(a, packed, c);
      REQUIRE_MESSAGE(count_differences(c, expected) == 0, "trial ", trial, " with ", a.rows(), " rows");
    }
  }
}

#ifdef NDEBUG  // under the sanitizers this would take minutes
TEST_CASE("sim equals exact on GPT-2's two split sizes") {
  Random random(6);
  const Context context = simulated({});
  int split = 0;
  for (const WorkloadGemm& gemm : training_workload()) {
    if (make_plan(gemm.shape).launches.size() == 1) continue;
    check_large_same_as_exact(context, gemm.shape, random);
    ++split;
  }
  CHECK(split == 2);
}
#endif

}  // namespace xdna_gemm::test
