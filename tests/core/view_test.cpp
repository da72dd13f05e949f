// Views of other libraries' matrices. The two stand-ins have the members that those libraries document.
#include <array>

#include "tests/support/errors.hpp"
#include "xdna_gemm/context.hpp"

namespace xdna_gemm::test {
namespace {

struct StridedMdspan {
  using element_type = const float;
  using reference = const float&;
  static constexpr std::size_t rank() { return 2; }
  static constexpr bool is_always_strided() { return true; }
  const float* data_handle() const { return values; }
  std::size_t extent(std::size_t dimension) const { return dimension == 0 ? 2 : 3; }
  std::size_t stride(std::size_t dimension) const { return dimension == 0 ? 1 : 2; }
  const float* values;
};

struct EigenMatrix {
  float* data() { return values.data(); }
  std::ptrdiff_t rows() const { return 2; }
  std::ptrdiff_t cols() const { return 2; }
  std::ptrdiff_t rowStride() const { return 1; }
  std::ptrdiff_t colStride() const { return 2; }
  std::array<float, 4> values{};
};

TEST_CASE("a span and an mdspan and an Eigen matrix give views") {
  const std::array<float, 6> values{1, 2, 3, 4, 5, 6};
  EigenMatrix c;
  Context().gemm(view_of(StridedMdspan{values.data()}), col_major(std::span(values), 3, 2), view_of(c));
  CHECK(c.values == std::array<float, 4>{22, 28, 49, 64});
  CHECK(row_major(std::span(values), 2, 3)(1, 0) == 4);
  CHECK_ERROR(row_major(std::span(values), 2, 4), "6 values");
}

}  // namespace
}  // namespace xdna_gemm::test
