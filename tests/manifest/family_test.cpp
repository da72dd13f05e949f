#include "xdna_gemm/family.hpp"

#include <algorithm>
#include <cstdlib>
#include <random>

#include "tests/support/errors.hpp"

namespace xdna_gemm::test {
namespace {

constexpr std::size_t narrow_family = 0;  // rows 1 to 64
constexpr std::size_t wide_family = 1;
constexpr Shape one_row{1, 768, 2304};
constexpr Shape many_rows{256, 768, 2304};

Manifest two_families(Toolchain toolchain = Toolchain::iron) {
  return make_manifest(problem_requests(training_workload()),
                       {.toolchain = toolchain, .narrow_family = true});
}

TEST_CASE("the first product runs in the family of its rows or the nearest") {
  Manifest manifest = two_families();
  const auto first_choice = [&](Index rows) { return FamilyChooser(manifest).choose({rows, 64, 64}); };
  CHECK(first_choice(64) == narrow_family);
  CHECK(first_choice(65) == wide_family);
  manifest.families[narrow_family].rows = {10, 20};
  manifest.families[wide_family].rows = {100, 200};
  CHECK(first_choice(1) == narrow_family);
  CHECK(first_choice(59) == narrow_family);
  CHECK(first_choice(61) == wide_family);
  CHECK(first_choice(5000) == wide_family);
}

// One row is 18 x 12 pairs of tiles on each core. A narrow tile has 48 x 64 x 32 fewer MACs, which at 100 a
// cycle and 1.8 GHz saves 118 us, or 0.751 dispatches of 157 us. Nineteen products save 14.3, and
// twenty 15.03.
TEST_CASE("a family is left once staying has cost more than a switch") {
  FamilyChooser chooser(two_families());
  CHECK(chooser.choose(many_rows) == wide_family);
  for (int product = 0; product < 19; ++product) CHECK(chooser.choose(one_row) == wide_family);
  CHECK(chooser.choose({0, 768, 2304}) == wide_family);
  CHECK(chooser.choose(one_row) == narrow_family);
  CHECK(chooser.choose(many_rows) == narrow_family);
  CHECK(chooser.choose({50304, 256, 768}) == wide_family);  // one product can pay for a switch
}

TEST_CASE("products that alternate do not switch to and fro") {
  FamilyChooser chooser(two_families());
  CHECK(chooser.choose(many_rows) == wide_family);
  for (int layer = 0; layer < 50; ++layer) {
    CHECK(chooser.choose({64, 768, 768}) == wide_family);   // dX
    CHECK(chooser.choose({3072, 64, 768}) == wide_family);  // dW
    CHECK(chooser.choose({768, 64, 768}) == wide_family);
  }
}

TEST_CASE("whole_array goes straight home") {
  FamilyChooser chooser(two_families(Toolchain::whole_array));
  CHECK(chooser.choose(many_rows) == wide_family);
  CHECK(chooser.choose(one_row) == narrow_family);
}

TEST_CASE("an argument beats the environment which beats the manifest") {
  Manifest manifest = two_families();
  manifest.families[narrow_family].enabled = false;
  const auto choice = [&](const char* argument, Shape shape) {
    return FamilyChooser(manifest, family_selection(argument)).choose(shape);
  };
  CHECK(FamilyChooser(manifest).first_enabled() == wide_family);
  CHECK(FamilyChooser(manifest, "wide,narrow").first_enabled() == narrow_family);
  // NOLINTBEGIN(concurrency-mt-unsafe)
  setenv("XDNA_GEMM_FAMILY", "narrow", 1);
  CHECK(choice("", many_rows) == narrow_family);
  CHECK(choice("wide", one_row) == wide_family);
  CHECK(choice("auto", one_row) == wide_family);
  CHECK(choice("wide,narrow", one_row) == narrow_family);
  CHECK(choice("wide,narrow", many_rows) == wide_family);
  unsetenv("XDNA_GEMM_FAMILY");
  // NOLINTEND(concurrency-mt-unsafe)
  CHECK(choice("", one_row) == wide_family);
  CHECK_ERROR(choice("slim", one_row), "no family 'slim'");
  manifest.families[wide_family].enabled = false;
  CHECK_ERROR(choice("", one_row), "every family is switched off");
}

TEST_CASE("an iron family plans as the planner does") {
  const Family family = two_families().families[wide_family];
  for (const Shape shape : {many_rows, Shape{256, 768, 50304}, Shape{3, 5, 7}, Shape{0, 5, 7}}) {
    CHECK(make_plan(shape, family, Toolchain::iron) == make_plan(shape));
  }
}

TEST_CASE("a whole_array family covers any product with launches that it lists") {
  const Family family = two_families(Toolchain::whole_array).families[wide_family];
  const std::vector<Shape> listed = launch_shapes(family);
  const Index deepest = std::ranges::max(listed, {}, &Shape::k).k;
  std::mt19937 random(1);
  const auto size = [&] { return 1 + static_cast<Index>(random() % (2U << (random() % 16))); };
  for (int trial = 0; trial < 100; ++trial) {
    const Shape shape{size(), size(), size()};
    INFO(to_string(shape));
    const Plan plan = make_plan(shape, family, Toolchain::whole_array);
    double covered = 0;
    for (const auto& [origin, part, tiles, parameters] : plan.launches) {
      REQUIRE(std::ranges::count(listed, part) == 1);
      const Shape inside{std::min(part.m, shape.m - origin.m), std::min(part.k, shape.k - origin.k),
                         std::min(part.n, shape.n - origin.n)};
      REQUIRE(std::min({inside.m, inside.k, inside.n}) > 0);
      covered += inside.flops();
    }
    CHECK(covered == shape.flops());
    CHECK((plan.grid.k == 1) == (shape.k <= deepest));
  }
  CHECK(make_plan({250, 760, 2300}, family, Toolchain::whole_array).padded == Shape{512, 768, 2304});
}

}  // namespace
}  // namespace xdna_gemm::test
