#include "backends/staged/known_answer.hpp"

#include <algorithm>
#include <limits>
#include <random>

#include "support/integer_check.hpp"

namespace xdna_gemm::staged {
namespace {

template <class T, class Draw>
SharedBuffer filled(Driver& driver, Operand operand, Index count, Draw draw) {
  const Index bytes = count * element_bytes(operand);
  SharedBuffer buffer = driver.allocate(operand, bytes);
  std::generate_n(static_cast<T*>(buffer->data()), count, draw);
  buffer->sync_to_device(0, bytes);
  return buffer;
}

}  // namespace

KnownAnswer::KnownAnswer(Driver& driver, Shape launch, BLayout b_layout)
    : launch_(launch), b_layout_(b_layout) {
  std::minstd_rand random(launch.k);
  const auto integer = [&] { return to_bf16(static_cast<float>(random() % 5) - 2); };
  buffers_ = {filled<Bf16>(driver, Operand::a, launch.m * launch.k, integer),
              filled<Bf16>(driver, Operand::b, launch.k * launch.n, integer),
              filled<float>(driver, Operand::c, launch.m * launch.n, std::numeric_limits<float>::quiet_NaN)};
}

Index KnownAnswer::count_wrong_rows() const {
  const auto [m, k, n] = launch_;
  buffers_.c->sync_from_device(0, m * n * element_bytes(Operand::c));
  const auto b_view = b_layout_ == BLayout::row ? row_major<Bf16> : col_major<Bf16>;
  std::mt19937_64 random;
  return count_inexact_rows(row_major(static_cast<Bf16*>(buffers_.a->data()), m, k),
                            b_view(static_cast<Bf16*>(buffers_.b->data()), k, n),
                            row_major(static_cast<float*>(buffers_.c->data()), m, n), random);
}

}  // namespace xdna_gemm::staged
