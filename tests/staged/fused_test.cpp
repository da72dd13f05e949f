// The fused design on the sim backend, from a caller's matrices through packed bytes and slots, against
// exact.
#include "tests/support/random_program.hpp"
#include "tests/support/same_bits.hpp"
#include "tests/support/xclbin_writer.hpp"
#include "xdna_gemm/layout.hpp"
#include "xdna_gemm/plan.hpp"

namespace xdna_gemm::test {
namespace {

// Even the least launch is slow under the sanitizers.
#ifdef NDEBUG
constexpr int fused_trials = 8;
#else
constexpr int fused_trials = 2;
#endif

Context on_sim(const Design& design) { return Context({.backend = Backend::sim, .design = design}); }

// `held` is what the context reads for `b`.
template <class Held>
bool gives_exact_bits(const Context& context, InputView a, InputView b, const Held& held) {
  Matrix<float> expected(a.rows(), b.cols());
  Matrix<float> c(a.rows(), b.cols());
  Context({.backend = Backend::exact, .design = context.design()}).gemm(a, b, expected);
  context.gemm(a, held, c);
  return count_differences(c, expected) == 0;
}

bool keeps_b_resident(Shape launch, const Design& design) {
  return std::ranges::any_of(make_schedule(launch, design), [](const ScheduleEvent& event) {
    return std::holds_alternative<SlotTasks>(event) && std::get<SlotTasks>(event).uses > 1;
  });
}

TEST_CASE("fused equals exact on ragged shapes with either rounding and width") {
  Random random(1);
  for (int trial = 0; trial < fused_trials; ++trial) {
    Design design = fused_design;
    design.columns = trial % 2 == 0 ? 4 : 8;
    design.rounding = (trial + 1) % 4 < 2 ? Rounding::ties_to_even : Rounding::floor;
    const Context context = on_sim(design);
    check_same_as_exact(context, {uniform(random, 1, 9), uniform(random, 1, 300), uniform(random, 1, 9)},
                        random);
    check_same_as_exact(
        context, {uniform(random, 200, 600), uniform(random, 1, 400), uniform(random, 200, 700)}, random);
  }
}

TEST_CASE("fused equals exact on values of every size and on those that are not finite") {
  Random random(2);
  Matrix<float> a = gaussian(random, 5, 40);
  Matrix<float> b = gaussian(random, 40, 256);
  for (Index i = 0; i < std::ssize(b.values()); ++i)
    b.values()[i] = std::ldexp(b.values()[i], static_cast<int>(i % 256 - 130));
  b(3, 100) = a(4, 9) = std::numeric_limits<float>::infinity();
  b(39, 101) = std::numeric_limits<float>::quiet_NaN();
  CHECK(gives_exact_bits(on_sim(fused_design), a, b, b));
}

TEST_CASE("fused equals exact where a plan cuts K and M") {
  Random random(3);
  Design design = fused_design;
  design.device.shim.max_length_words = 256 * 64;  // one block of C, or a stream of A that is 512 deep
  const Shape shape{260, 700, 30};
  const Shape grid = make_plan(shape, design).grid;
  REQUIRE(std::min(grid.m, grid.k) > 1);
  check_same_as_exact(on_sim(design), shape, random);
}

TEST_CASE("fused equals exact as B goes from resident to streamed and back") {
  Random random(4);
  Design design = fused_design;
#ifdef NDEBUG
  const Shape shapes[] = {{300, 4992, 20}, {300, 4993, 270}, {520, 130, 270}};
#else
  design.device.memory_tile.max_lock_value = 2;  // so that three blocks of rows are too many
  const Shape shapes[] = {{300, 130, 20}, {520, 130, 270}, {300, 100, 270}};
#endif
  const Context context = on_sim(design);
  for (int i = 0; i < 3; ++i) {
    REQUIRE(keeps_b_resident(make_plan(shapes[i], design).launches.at(0).problem, design) == (i != 1));
    check_same_as_exact(context, shapes[i], random);
  }
}

TEST_CASE("fused products that are submitted and shared and batched equal their blocking parts") {
  Random random(5);
  CHECK(RandomProgram(on_sim(fused_design), 70, 70, random).run(6 * fused_trials) == 0);
  const Context shared({.backend = Backend::sim, .design = fused_design, .npu_share = 0.9});
  CHECK(RandomProgram(shared, 290, 256, random).run(fused_trials + 2) == 0);
}

TEST_CASE("a weight is packed to blocks once for each direction whatever the rows") {
  Random random(6);
  const Matrix<float> w = gaussian(random, 100, 150);
  constexpr std::size_t both_directions = (128 * 256 + 256 * 256) / 8 * 9;
  const Context context = on_sim(fused_design);
  const auto use_both_ways = [&](const auto& held, const auto& turned) {
    for (const Index rows : {1, 260}) {
      CHECK(gives_exact_bits(context, gaussian(random, rows, 100), w, held));
      CHECK(gives_exact_bits(context, gaussian(random, rows, 150), w.transposed(), turned));
      CHECK(context.cached_bytes() == both_directions);
    }
  };
  SUBCASE("kept") {
    const KeptMatrix kept = context.keep(w);
    use_both_ways(w, w.transposed());
  }
  SUBCASE("packed") {
    const PackedMatrix packed = context.pack(w);
    use_both_ways(packed, packed.transposed());
    // A snapshot is never looked at again, so a change behind its back shows only if it is packed anew.
    const_cast<Bf16*>(static_cast<const Bf16*>(packed.view().data()))->bits ^= 0x8000;
    use_both_ways(packed, packed.transposed());
  }
}

TEST_CASE("a refresh of one band reaches the panels and the bands in both directions") {
  Random random(7);
  const Context context = on_sim(fused_design);
  Matrix<float> w = gaussian(random, 150, 70);
  const KeptMatrix kept = context.keep(w);
  for (const auto& [first, count] : {std::pair(0, 0), {64, 64}, {149, 1}, {0, 70}}) {
    const MatrixView<float> part = w.block(first, 0, count, w.cols());
    for (Index i = 0; i < part.rows * part.cols; ++i) part.data[i] *= -3;
    context.refresh(part);
    CHECK(gives_exact_bits(context, w, w.transposed(), w.transposed()));
    CHECK(gives_exact_bits(context, w.transposed(), w, w));
  }
}

}  // namespace
}  // namespace xdna_gemm::test
