// No right result fails, and no lost step of K passes.
#include <functional>
#include <limits>
#include <map>

#include "tests/support/errors.hpp"
#include "tests/verify/subject.hpp"

namespace xdna_gemm::test {
namespace {

// In f32: `lanes` interleaved chains, each from the last term to the first.
Matrix<float> in_lanes(const Subject& subject, Index lanes) {
  const Matrix<float> a = rounded_by_rows(subject.a, subject.design);
  const Matrix<float> b = rounded_by_rows(transpose_of(subject.b), subject.design);
  return tabulated(a.rows(), b.rows(), [&](Index row, Index col) {
    const float* const x = &a(row, 0);
    const float* const y = &b(col, 0);
    float total = 0;
    for (Index lane = 0; lane < lanes; ++lane) {
      float sum = 0;
      for (Index k = a.cols() - 1 - lane; k >= 0; k -= lanes) sum += x[k] * y[k];
      total += sum;
    }
    return total;
  });
}

void check_passes(const Subject& subject, const Matrix<float>& c, const Matrix<float>& model) {
  const Verdict whole = subject.check(c);
  CHECK_MESSAGE(whole.passed(), to_string(whole));
  CHECK(whole.model_bits == (count_differences(c, model) == 0));
  CHECK_FALSE(whole.rounded_to_bf16);
  const Matrix<float> narrow = reference_bf16(c);
  const Verdict rounded = subject.check(narrow);
  CHECK_MESSAGE(rounded.passed(), to_string(rounded));
  CHECK(rounded.model_bits == (count_differences(narrow, reference_bf16(model)) == 0));
  CHECK(rounded.rounded_to_bf16 == (count_differences(narrow, c) > 0));
}

void check_right_results_pass(const Subject& subject) {
  const Matrix<float> model = subject.on(Backend::exact);
  for (const Matrix<float>& c : {model, subject.on(Backend::cpu), subject.in_f64(), in_lanes(subject, 1),
                                 in_lanes(subject, 4), in_lanes(subject, 16)})
    check_passes(subject, c, model);
}

}  // namespace

TEST_CASE("every right result passes and is told for what it is") {
  for (int seed = 0; seed < (is_optimised ? 15 : 4); ++seed) {
    CAPTURE(seed);
    check_right_results_pass(any_subject(seed));
  }
}

TEST_CASE("one lost step shows at any depth and on any kind of input") {
  Random random(7);
  const auto between = [&](float low, float high) { return uniform_real(random, low, high); };
  const std::map<std::string, std::function<float(Index k, bool in_a)>> kinds{
      {"signed", [&](Index, bool) { return between(-1, 1); }},
      {"positive", [&](Index, bool) { return between(0, 1); }},
      {"integers", [&](Index, bool) { return std::round(between(-7, 7)); }},
      {"ones", [](Index, bool) { return 1.0F; }},
      {"sparse", [&](Index, bool in_a) { return in_a ? std::max(between(-2, 1), 0.0F) : between(-1, 1); }},
      {"heavy tails", [&](Index, bool) { return between(-1, 1) * std::exp(between(-4, 4)); }},
      {"alternating",
       [&](Index k, bool in_a) { return between(0.5, 1) * (in_a && k % 2 == 0 ? -1.0F : 1.0F); }}};
  for (const auto& [kind, draw] : kinds) {
    for (const Index depth : {Index{40}, Index{is_optimised ? 768 : 16}, Index{is_optimised ? 50304 : 600}}) {
      const Design design{.format = random() % 2 == 0 ? Format::bf16 : Format::bfp16};
      INFO(kind, " at ", depth, " in ", to_string(design.format));
      const Subject subject{design, tabulated(8, depth, [&](Index, Index k) { return draw(k, true); }),
                            tabulated(depth, 8, [&](Index k, Index) { return draw(k, false); })};
      check_right_results_pass(subject);
      const Index first = 8 * uniform(random, 0, depth / 8 - 1);
      const Verdict verdict = subject.check(subject.with_slip(first, 8, 0));
      REQUIRE_MESSAGE(verdict.cause() == Cause::missing_k, to_string(verdict));
      const KRange range = verdict.explanations.front().k_range.value();
      CHECK(range.length == 8);
      CHECK(range.first == (kind == "ones" ? std::nullopt : std::optional(first)));
    }
  }
}

TEST_CASE("the drift of a long chain of equal terms is not taken for a fault") {
  const Index depth = is_optimised ? 50304 : 2048;
  const auto tenth = [](Index, Index) { return 0.1F; };
  const Subject subject{{}, tabulated(4, depth, tenth), tabulated(depth, 4, tenth)};
  check_right_results_pass(subject);
  CHECK(subject.check(subject.with_slip(64, 128, 0)).cause() == Cause::missing_k);
}

TEST_CASE("Inf and NaN are right only where the model has them") {
  Subject subject = any_subject(0);
  subject.a(1, 2) = std::numeric_limits<float>::infinity();
  subject.b(3, 4) = std::numeric_limits<float>::quiet_NaN();
  Matrix<float> c = subject.on(Backend::cpu);
  CHECK(subject.check(c).passed());
  CHECK(subject.check(reference_bf16(c)).passed());
  for (const auto& [row, col, value] :
       {std::tuple{1, 0, -c(1, 0)}, {0, 4, 1.0F}, {0, 0, c(1, 0)}, {0, 0, c(0, 4)}}) {
    Matrix<float> wrong = c;
    wrong(row, col) = value;
    CHECK(subject.check(wrong).tiles().size() == 1);
  }
}

TEST_CASE("empty products are judged and mismatched ones refused") {
  const Subject subject{{}, Matrix<float>(3, 0), Matrix<float>(0, 3)};
  Matrix<float> c(3, 3);
  CHECK(subject.check(c).passed());
  std::ranges::generate(c.values(), [next = 0.0F]() mutable { return ++next; });
  CHECK(subject.check(c).cause() == Cause::unknown);
  CHECK_ERROR(subject.check(Matrix<float>(3, 2)), "C is 3x2, but A times B is 3x3");
  CHECK_ERROR(check_product(subject.a, c, c), "B needs 0 rows");
}

}  // namespace xdna_gemm::test
