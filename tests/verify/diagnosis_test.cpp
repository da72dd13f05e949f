// Each planted fault is caught and named, in one tile or in all.
#include <bit>

#include "tests/verify/subject.hpp"
#include "xdna_gemm/subtile.hpp"

namespace xdna_gemm::test {
namespace {

struct Planted {
  std::string name;
  Cause cause;
  Matrix<float> c;  // with the fault in every tile
  std::optional<KRange> range = {};
};

Matrix<float> truncated(const Matrix<float>& matrix) {
  return tabulated(matrix.rows(), matrix.cols(), [&](Index row, Index col) {
    return std::bit_cast<float>(std::bit_cast<std::uint32_t>(matrix(row, col)) >> 16 << 16);
  });
}

Matrix<float> summed_in_bf16(const Subject& subject) {
  const auto& [design, a, b] = subject;
  Matrix<float> c(a.rows(), b.cols());
  for (Index k = 0; k < a.cols(); k += design.tile.k) {
    const Index depth = std::min(design.tile.k, a.cols() - k);
    c = reference_bf16(tabulated(c.rows(), c.cols(), [&](Index row, Index col) {
      return model_element(arithmetic_of(design), a.block(0, k, a.rows(), depth),
                           b.block(k, 0, depth, b.cols()), row, col, c(row, col));
    }));
  }
  return c;
}

// What the device reads if the host lays the padded B out in the other order.
Matrix<float> misread_b(const Subject& subject) {
  const Matrix<float>& b = subject.b;
  const Index rows = round_up(b.rows(), subject.design.block().k);
  const Index cols = round_up(b.cols(), subject.design.block().n);
  std::vector<float> buffer(rows * cols);
  const bool by_cols = subject.design.b_layout == BLayout::col;
  const auto written = by_cols ? row_major(buffer.data(), rows, cols) : col_major(buffer.data(), rows, cols);
  for (Index i = 0; i < b.rows() * b.cols(); ++i) written(i / b.cols(), i % b.cols()) = b.values()[i];
  return tabulated(b.rows(), b.cols(),
                   by_cols ? col_major(buffer.data(), rows, cols) : row_major(buffer.data(), rows, cols));
}

std::vector<Planted> plant_faults(const Subject& subject, Random& random) {
  const auto& [design, a, b] = subject;
  const Matrix<float> right = subject.on(Backend::exact);
  const Index m = right.rows();
  const Index n = right.cols();
  const Shape tile = design.tile;
  const auto each = [&](auto value) { return tabulated(m, n, value); };
  const auto padded = [&](Index row, Index col) { return row < m && col < n ? right(row, col) : 0; };
  const auto transposed_in = [&](Index height, Index width) {
    return each([&](Index row, Index col) {
      const Index at = row % height * width + col % width;
      return padded(row / height * height + at % height, col / width * width + at / height);
    });
  };
  const SubtileLayout sub = subtile_layout(Operand::c, design);
  const Index step = 8 * uniform(random, 0, a.cols() / 8 - 1);
  const bool in_blocks = design.format == Format::bfp16;
  const Design other_format{.device = npu2, .format = in_blocks ? Format::bf16 : Format::bfp16};
  const Matrix<float> noise = gaussian(random, m, n);

  std::vector<Planted> faults{
      {"zeros", Cause::unwritten, Matrix<float>(m, n)},
      {"NaN", Cause::unwritten, each([](Index, Index) { return std::nanf(""); })},
      {"a fill", Cause::unwritten, each([](Index, Index) { return std::bit_cast<float>(0xDEADBEEFU); })},
      {"repeated", Cause::misplaced,
       each([&](Index row, Index col) { return right(row % tile.m, col % tile.n); })},
      {"shifted", Cause::misplaced, each([&](Index row, Index col) { return right((row + 3) % m, col); })},
      {"offset", Cause::misplaced,
       each([&](Index row, Index col) { return right.values()[(row * n + col + 5) % (m * n)]; })},
      {"column-major", Cause::transposed, transposed_in(m, n)},
      {"tiles", Cause::transposed, transposed_in(tile.m, tile.n)},
      {"sub-tiles", Cause::transposed, transposed_in(sub.rows, sub.cols)},
      {"a step lost", Cause::missing_k, subject.with_slip(step, 8, 0), KRange{step, 8, false}},
      {"a tile twice", Cause::missing_k, subject.with_slip(tile.k, tile.k, 2), KRange{tile.k, tile.k, true}},
      {"B misread", Cause::b_layout, product_on(Backend::exact, design, a, misread_b(subject))},
      {"truncated", Cause::rounding, product_on(Backend::exact, design, truncated(a), truncated(b))},
      {"format", Cause::format, product_on(Backend::exact, other_format, a, b)},
      {"noise", Cause::unknown,
       each([&](Index row, Index col) { return right(row, col) + noise(row, col); })},
      {"scaled", Cause::unknown, each([&](Index row, Index col) { return right(row, col) * 1.25F; })}};
  if (is_optimised) faults.push_back({"bf16 sums", Cause::bf16_sums, summed_in_bf16(subject)});
  if (in_blocks) {
    Design other = design;
    other.rounding = design.rounding == Rounding::floor ? Rounding::ties_to_even : Rounding::floor;
    faults.push_back({"rounding", Cause::rounding, product_on(Backend::exact, other, a, b)});
  }
  return faults;
}

void check_named(const Verdict& verdict, const Planted& fault) {
  INFO(to_string(verdict));
  REQUIRE(verdict.cause() == fault.cause);
  for (const Explanation& each : verdict.explanations)
    CHECK((each.cause == fault.cause || each.cause == Cause::unknown));
  if (!fault.range) return;
  const KRange range = verdict.explanations.front().k_range.value();
  CHECK(range.first == fault.range->first);
  CHECK(range.length == fault.range->length);
  CHECK(range.added_twice == fault.range->added_twice);
}

}  // namespace

TEST_CASE("each planted fault is named in one tile and in all") {
  for (int seed = 0; seed < (is_optimised ? 15 : 1); ++seed) {
    const Subject subject = any_subject(seed);
    const Shape tile = subject.design.tile;
    const Matrix<float> right = subject.on(seed % 2 == 0 ? Backend::exact : Backend::cpu);
    Random random(seed);
    for (const Planted& fault : plant_faults(subject, random)) {
      const Position which{uniform(random, 1, right.rows() / tile.m - 1),
                           uniform(random, 0, right.cols() / tile.n - 1)};
      const Matrix<float> in_one = tabulated(right.rows(), right.cols(), [&](Index row, Index col) {
        return (Position{row / tile.m, col / tile.n} == which ? fault.c : right)(row, col);
      });
      for (const bool in_bf16 : {false, true}) {
        INFO("seed ", seed, ", ", fault.name, ", in bf16: ", in_bf16);
        check_named(subject.check(in_bf16 ? reference_bf16(fault.c) : fault.c), fault);
        const Verdict verdict = subject.check(in_bf16 ? reference_bf16(in_one) : in_one);
        check_named(verdict, fault);
        REQUIRE(verdict.tiles().size() == 1);
        const WrongTile found = verdict.tiles().front();
        CHECK(found.start == Position{which.row * tile.m, which.col * tile.n});
        CHECK(found.core == Position{which.row % 4, which.col % subject.design.columns});
      }
    }
  }
}

TEST_CASE("different faults in one result are told apart") {
  const Subject subject = any_subject(0);
  const auto [m, k, n] = subject.design.tile;
  Matrix<float> c = subject.on(Backend::cpu);
  for (Index row = 0; row < m; ++row) {
    std::swap_ranges(&c(row, 0), &c(row, n), &c(m + row, n));
    if (row % 2 == 0) std::fill_n(&c(row, n), n, 0.0F);
  }
  c(m, 0) += 1;
  const Verdict verdict = subject.check(c);
  REQUIRE(verdict.explanations.size() == 3);
  CHECK(verdict.explanations[0].tiles.at(0).source == Position{m, n});
  CHECK(verdict.explanations[0].tiles.at(1).source == Position{0, 0});
  CHECK(verdict.explanations[1].cause == Cause::unwritten);
  CHECK(verdict.explanations[2].cause == Cause::unknown);
  CHECK(verdict.explanations[2].tiles.at(0).wrong_elements == 1);
}

TEST_CASE("a truncated result and one left in sub-tiles are named") {
  const Subject subject = any_subject(1);
  Matrix<float> c = subject.on(Backend::exact);
  CHECK(subject.check(truncated(c)).cause() == Cause::rounding);
  const auto [m, k, n] = subject.design.tile;
  std::vector<float> packed(m * n);
  pack_subtiles(c.block(0, 0, m, n), subtile_layout(Operand::c, subject.design), packed);
  for (Index row = 0; row < m; ++row) std::copy_n(&packed[row * n], n, &c(row, 0));
  CHECK(subject.check(c).cause() == Cause::misplaced);
}

}  // namespace xdna_gemm::test
