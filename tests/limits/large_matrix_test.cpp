// Offsets and counts that do not fit 32 bits. Pages that are never written take no memory.
#include <doctest/doctest.h>
#include <sys/mman.h>

#include "tests/support/matrices.hpp"
#include "xdna_gemm/context.hpp"

namespace xdna_gemm {
namespace {

template <class T>
class LazyZeros {
 public:
  explicit LazyZeros(Index count)
      : bytes_(count * sizeof(T)),
        memory_(mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
                     0)) {
    REQUIRE(memory_ != MAP_FAILED);
  }
  LazyZeros(const LazyZeros&) = delete;
  LazyZeros& operator=(const LazyZeros&) = delete;
  ~LazyZeros() { munmap(memory_, bytes_); }

  T* data() const { return static_cast<T*>(memory_); }
  // For a matrix that is read whole: a page fault for each 2 MiB, and not each 4 KiB.
  void use_huge_pages(bool use) const { madvise(memory_, bytes_, use ? MADV_HUGEPAGE : MADV_NOHUGEPAGE); }

 private:
  std::size_t bytes_;
  void* memory_;
};

// A copy whose rows, or columns, reach past element 2^32.
class FarApart {
 public:
  FarApart(const Matrix<float>& source, bool by_rows) {
    const Index stride = span_elements / ((by_rows ? source.rows() : source.cols()) - 1);
    view = {storage_.data(), source.rows(), source.cols(), by_rows ? stride : 1, by_rows ? 1 : stride};
    for (Index row = 0; row < view.rows; ++row) {
      for (Index col = 0; col < view.cols; ++col) view(row, col) = source(row, col);
    }
  }

  MatrixView<float> view;

 private:
  static constexpr Index span_elements = Index{5} << 30;
  LazyZeros<float> storage_{span_elements + 1024};
};

TEST_CASE("every backend reads and writes past element 2^32") {
  test::Random random(1);
  const Matrix<float> a = test::small_integers(random, 19, 35);
  const Matrix<float> b = test::small_integers(random, 35, 37);
  const Matrix<float> c = test::small_integers(random, 19, 37);
  const Matrix<double> product = test::reference_product(a, b).sum;
  Matrix<float> expected = c;
  for (std::size_t i = 0; i < c.values().size(); ++i)
    expected.values()[i] += static_cast<float>(product.values()[i]);

  for (const Backend backend : {Backend::cpu, Backend::exact, Backend::sim}) {
    const Context context({.backend = backend, .design = {.tile = {16, 16, 16}, .columns = 1}});
    for (const bool by_rows : {true, false}) {
      const FarApart far_c(c, by_rows);
      context.gemm(FarApart(a, by_rows).view, FarApart(b, by_rows).view, far_c.view, {.beta = 1});
      CHECK(test::count_differences(far_c.view, expected) == 0);
    }
  }
}

TEST_CASE("the cpu backend multiplies a matrix of more than 2^31 elements") {
  constexpr Index depth = 1 << 14;
  constexpr Index far_row = (Index{1} << 31) / depth;
  constexpr Index rows = far_row + 4099;  // so that whole blocks start past element 2^31
  const LazyZeros<Bf16> storage(rows * depth);
  const MatrixView<Bf16> a = row_major(storage.data(), rows, depth);
  Matrix<float> x(1, depth);
  Matrix<float> expected(1, rows);
  storage.use_huge_pages(false);
  for (const Index row : {Index{0}, rows / 2, far_row - 1, far_row, rows - 1}) {
    const Index k = row % 7 == 0 ? 0 : depth - row % 7;
    a(row, k) = to_bf16(3);
    x(0, k) = static_cast<float>(row % 7 + 1);
    expected(0, row) = 3 * x(0, k);
  }
  storage.use_huge_pages(true);

  Matrix<float> y(1, rows);
  const Context context;
  context.gemm(x, a.transposed(), y);
  CHECK(test::count_differences(y, expected) == 0);
  CHECK(context.scratch_bytes() < (std::size_t{16} << 20) * context.threads());
}

}  // namespace
}  // namespace xdna_gemm
