// The context's cache: packed and kept matrices are converted once, and are never stale.
#include <functional>

#include "tests/support/errors.hpp"
#include "tests/support/matrices.hpp"
#include "xdna_gemm/context.hpp"
#include "xdna_gemm/pack.hpp"

namespace xdna_gemm::test {
namespace {

constexpr Design small_blocks{.tile = {16, 8, 16}, .columns = 1};

std::vector<Context> every_backend(std::optional<std::size_t> cache_bytes = {}) {
  return {
      Context({.cache_bytes = cache_bytes}),
      Context({.backend = Backend::exact, .design = small_blocks, .cache_bytes = cache_bytes}),
      Context({.backend = Backend::sim, .design = small_blocks, .cache_bytes = cache_bytes}),
      Context(
          {.backend = Backend::sim, .design = small_blocks, .npu_share = 0.5, .cache_bytes = cache_bytes})};
}

// Small integers make it exact. `held` is what the context reads for `b`.
template <class Held>
bool multiplies_by(const Context& context, MatrixView<const float> b, const Held& held) {
  Random random(b.rows);
  const Matrix<float> a = small_integers(random, 3, b.rows);
  Matrix<float> c(3, b.cols);
  context.gemm(a, held, c);
  const Matrix<double> expected = reference_product(a, b).sum;
  return std::ranges::equal(c.values(), expected.values());
}

bool multiplies_by(const Context& context, MatrixView<const float> b) { return multiplies_by(context, b, b); }

TEST_CASE("one snapshot serves a matrix and its transpose and its blocks") {
  Random random(1);
  for (const Context& context : every_backend()) {
    Matrix<float> w = small_integers(random, 150, 70);
    const Matrix<float> first = w;
    const PackedMatrix packed = context.pack(w);
    PackedMatrix turned = packed.transposed();
    w = small_integers(random, 150, 70);
    CHECK(multiplies_by(context, first, packed));
    CHECK(multiplies_by(context, first.transposed(), turned));
    CHECK(multiplies_by(context, first.block(5, 7, 100, 30), packed.view().block(5, 7, 100, 30)));
    turned.refill(w.transposed());
    CHECK(multiplies_by(context, w, packed));
    CHECK(multiplies_by(context, w.transposed(), turned));
    CHECK(multiplies_by(context, w.block(5, 7, 100, 30), packed.view().block(5, 7, 100, 30)));
    CHECK_ERROR(turned.refill(turned.view()), "overlaps");
  }
}

TEST_CASE("a matrix that never changes gets the copies of a packed one") {
  Random random(9);
  const Matrix<float> w = small_integers(random, 150, 70);
  for (const Context& context : every_backend()) {
    const auto bytes_after_products = [&](InputView held) {
      CHECK(multiplies_by(context, w, held));
      CHECK(multiplies_by(context, w.transposed(), held.transposed()));
      return context.cached_bytes();
    };
    const std::size_t of_packed = bytes_after_products(context.pack(w).view());
    const KeptMatrix kept = context.keep(w, Changes::none);
    CHECK(bytes_after_products(w) == of_packed);
    CHECK((of_packed > 0) == (context.backend() != Backend::exact));
  }
}

TEST_CASE("the library sees its own writes to a kept matrix") {
  Random random(2);
  const Matrix<float> x = small_integers(random, 130, 2);
  const Matrix<float> y = small_integers(random, 2, 40);
  for (const Context& context : every_backend()) {
    Matrix<float> w = small_integers(random, 130, 40);
    Matrix<float> other(130, 40);
    const KeptMatrix kept = context.keep(w);
    const std::function<void()> writes[] = {
        [&] { context.gemm(x, y, w, {.beta = 1}); },
        [&] { context.gemm(x.block(0, 0, 1, 2), y.block(0, 0, 2, 5), w.block(129, 35, 1, 5)); },
        [&] { context.gemm(x, y, w, {.alpha = 0, .beta = -1}); },
        [&] { context.gemm(x, y, other, {.activation = Activation::relu, .pre_activation = w}); },
        [&] { Context().gemm(x, y, w, {.beta = 1}); },
        [&] { context.gemm_batch({x, y, w, {.alpha = -1}}, 1, {}); },
        [&] { unpack_padded(other, w); }};
    for (const auto& write : writes) {
      REQUIRE(multiplies_by(context, w));
      REQUIRE(multiplies_by(context, w.transposed()));
      write();
    }
    CHECK(multiplies_by(context, w));
  }
}

TEST_CASE("exact and sim throw for a forgotten refresh before they write") {
  Random random(3);
  for (const Context& context : every_backend()) {
    Matrix<float> w = small_integers(random, 200, 40);
    const KeptMatrix kept = context.keep(w);
    REQUIRE(multiplies_by(context, w));
    w(199, 39) += 1;
    w(0, 0) += 1;
    context.refresh(w.block(0, 0, 64, 40));
    if (context.backend() != Backend::cpu) {
      Matrix<float> c(200, 40);
      CHECK_ERROR(context.gemm(Matrix<float>(200, 200), w, c, {.bias = w.values().first(40)}), "refresh()");
      CHECK(count_differences(c, Matrix<float>(200, 40)) == 0);
      context.refresh(w.block(199, 39, 1, 1));
    }
    CHECK(multiplies_by(context, w));
  }
}

TEST_CASE("no change to a kept matrix goes unseen in any layout") {
  Random random(4);
  for (const Context& context : every_backend()) {
    for (const Changes changes : {Changes::announced, Changes::unannounced}) {
      for (const Layout layout : layouts) {
        const Strided<float> w(small_integers(random, 140, 70), layout);
        const KeptMatrix kept = context.keep(w.view(), changes);
        for (int step = 0; step < 6; ++step) {
          const MatrixView<float> read = step % 3 == 2 ? w.view().block(3, 1, 130, 66) : w.view();
          CHECK(multiplies_by(context, step % 2 == 0 ? read : read.transposed()));
          const MatrixView<float> part =
              w.view().block(uniform(random, 0, 139), uniform(random, 0, 69), 1, 1);
          part(0, 0) += 1;
          if (changes == Changes::announced) context.refresh(step < 3 ? part : w.view());
        }
      }
    }
  }
}

TEST_CASE("a kept matrix is converted once") {
  Random random(5);
  const Context context({.backend = Backend::sim, .design = small_blocks});
  const Matrix<float> w = small_integers(random, 64, 32);
  KeptMatrix kept = context.keep(w);
  for (int i = 0; i < 2; ++i) {
    CHECK(multiplies_by(context, w));
    CHECK(context.cached_bytes() == 64 * 32 * 2);
  }
  CHECK(multiplies_by(context, w.transposed()));
  CHECK(context.cached_bytes() == 2 * 64 * 32 * 2);
  context.clear_cache();
  CHECK(context.cached_bytes() == 0);
  CHECK(multiplies_by(context, w));
  kept = {};
  CHECK(context.cached_bytes() == 0);
}

TEST_CASE("one budget bounds every copy and changes no result") {
  Random random(6);
  constexpr std::size_t budget = 20'000;
  for (const Context& context : every_backend(budget)) {
    std::vector<Matrix<float>> weights(8);
    std::vector<PackedMatrix> packed;
    packed.reserve(weights.size());
    for (Matrix<float>& w : weights) packed.push_back(context.pack(w = small_integers(random, 64, 32)));
    for (int i = 0; i < 32; ++i) {
      CHECK(multiplies_by(context, weights[i % 8], packed[i % 8]));
      CHECK(context.cached_bytes() <= budget);
    }
    if (context.backend() != Backend::exact) CHECK(context.cached_bytes() > budget / 2);
  }
}

TEST_CASE("a cycle of weights keeps its copies and an idle copy makes way") {
  const Context context({.backend = Backend::sim, .design = small_blocks, .cache_bytes = 64 * 32 * 2});
  const Matrix<float> large(64, 32);
  const Matrix<float> small(32, 32);
  const KeptMatrix kept[] = {context.keep(large), context.keep(small)};
  for (int i = 0; i < 3; ++i) {
    CHECK(multiplies_by(context, large));
    CHECK(multiplies_by(context, small));
    CHECK(context.cached_bytes() == 64 * 32 * 2);
  }
  CHECK(multiplies_by(context, small));
  CHECK(context.cached_bytes() == 32 * 32 * 2);
}

}  // namespace
}  // namespace xdna_gemm::test
