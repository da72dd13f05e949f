#include "model/adapter_products.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <deque>

#include "model/loops.hpp"
#include "tests/model/each_target.hpp"
#include "tests/support/matrices.hpp"

namespace finetune::test {
namespace {

struct AdapterSizes {
  Index tokens;
  Index inputs;
  Index outputs;
  Index rank;
  std::vector<Stretch> adapted;
};

// They have several strips, bands and parts, ragged ends of each, and columns that are not adapted. The last
// takes GEMMs.
const AdapterSizes adapter_sizes[] = {{1, 18, 30, 1, {{0, 30}}},
                                      {31, 403, 440, 8, {{0, 391}, {391, 410}, {410, 440}}},
                                      {521, 21, 50, 3, {{5, 22}, {30, 47}}},
                                      {53, 70, 67, 17, {{0, 33}, {33, 67}}},
                                      {5, 17, 19, 128, {{0, 19}}},
                                      {7, 17, 40, 256, {{2, 19}, {23, 37}}}};

constexpr float adapter_scale = 2;

// Every matrix that the products read or write, filled by `draw`.
struct AdapterTrial {
  AdapterTrial(const AdapterSizes& sizes, decltype(xdna_gemm::test::gaussian) draw) {
    xdna_gemm::test::Random random(4);
    const auto drawn = [&](Index rows, Index cols) {
      return matrices.emplace_back(draw(random, rows, cols)).view();
    };
    for (MatrixView<float>* matrix : {&x, &dx}) *matrix = drawn(sizes.tokens, sizes.inputs);
    for (MatrixView<float>* matrix : {&y, &dy}) *matrix = drawn(sizes.tokens, sizes.outputs);
    for (const Stretch& rows : sizes.adapted) {
      for (std::vector<Module>* modules : {&adapters, &gradients}) {
        modules->push_back({.rows = rows,
                            .lora_a = drawn(sizes.rank, sizes.inputs),
                            .lora_b = drawn(rows.size(), sizes.rank)});
      }
    }
  }

  void run(int threads, bool adds) {
    AdapterProducts products(adapter_scale, xdna_gemm::Context({.threads = threads}));
    Activation low;
    products.forward(adapters, x, low, y, adds);
    products.backward(adapters, x, low.view(), dy, dx, gradients, adds);
  }

  // The same, by the definition.
  void run_plainly(bool adds) {
    const auto add = [](MatrixView<const float> a, MatrixView<const float> b, double factor,
                        MatrixView<float> c, bool keeps = true) {
      const Matrix<double> product = xdna_gemm::test::reference_product(a, b).sum;
      for (Index i = 0; i < c.rows; ++i) {
        for (Index j = 0; j < c.cols; ++j)
          c(i, j) = static_cast<float>((keeps ? c(i, j) : 0) + factor * product(i, j));
      }
    };
    if (!adds) std::fill_n(y.data, y.rows * y.cols, 0.0F);
    for (std::size_t i = 0; i < adapters.size(); ++i) {
      const Module& adapter = adapters[i];
      Matrix<float> low(x.rows, adapter.lora_a.rows);
      Matrix<float> d_low = low;
      add(x, adapter.lora_a.transposed(), adapter_scale, low);
      add(low, adapter.lora_b.transposed(), 1, columns_of(y, adapter.rows));
      add(columns_of(dy, adapter.rows), adapter.lora_b, adapter_scale, d_low);
      add(d_low, adapter.lora_a, 1, dx);
      add(d_low.transposed(), x, 1, gradients[i].lora_a, adds);
      add(columns_of(dy, adapter.rows).transposed(), low, 1, gradients[i].lora_b, adds);
    }
  }

  Index differences(const AdapterTrial& other) const {
    Index count = 0;
    for (std::size_t i = 0; i < matrices.size(); ++i)
      count += xdna_gemm::test::count_differences(matrices[i], other.matrices[i]);
    return count;
  }

  std::deque<Matrix<float>> matrices;
  MatrixView<float> x, dx, y, dy;
  std::vector<Module> adapters, gradients;
};

}  // namespace

// With values of at most 4, no sum here passes 2^24.
TEST_CASE("the adapters' products of small integers are exact") {
  for (const AdapterSizes& sizes : adapter_sizes) {
    for (const bool adds : {false, true}) {
      INFO(sizes.tokens, " tokens at rank ", sizes.rank, adds ? ", adding" : "");
      AdapterTrial expected(sizes, xdna_gemm::test::small_integers);
      expected.run_plainly(adds);
      for_each_target([&] {
        AdapterTrial trial(sizes, xdna_gemm::test::small_integers);
        trial.run(3, adds);
        CHECK(trial.differences(expected) == 0);
      });
    }
  }
}

TEST_CASE("the adapters' products have the same bits on any number of threads") {
  for (const AdapterSizes& sizes : adapter_sizes) {
    AdapterTrial alone(sizes, xdna_gemm::test::gaussian);
    AdapterTrial together(sizes, xdna_gemm::test::gaussian);
    alone.run(1, true);
    together.run(5, true);
    CHECK_MESSAGE(alone.differences(together) == 0, sizes.tokens, " tokens at rank ", sizes.rank);
  }
}

}  // namespace finetune::test
