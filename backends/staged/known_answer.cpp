#include "backends/staged/known_answer.hpp"

#include <algorithm>
#include <limits>
#include <random>

#include "support/integer_check.hpp"

namespace xdna_gemm::staged {
namespace {

SharedBuffer filled(Driver& driver, Operand operand, const OperandLayout& layout, InputView values) {
  SharedBuffer buffer = driver.allocate(operand, layout.bytes());
  if (operand == Operand::c) {
    std::fill_n(static_cast<float*>(buffer->data()), layout.bytes() / word_bytes,
                std::numeric_limits<float>::quiet_NaN());
  } else {
    layout.pack(values, {static_cast<std::byte*>(buffer->data()), static_cast<std::size_t>(layout.bytes())});
  }
  buffer->sync_to_device(0, layout.bytes());
  return buffer;
}

}  // namespace

KnownAnswer::KnownAnswer(Driver& driver, Shape launch, const Design& design)
    : a_(launch.m, launch.k), b_(launch.k, launch.n), c_layout_(operand_layout(Operand::c, launch, design)) {
  std::minstd_rand random(launch.k);
  const auto integer = [&] { return to_bf16(static_cast<float>(random() % 5) - 2); };
  std::ranges::generate(a_.values(), integer);
  std::ranges::generate(b_.values(), integer);
  buffers_ = {filled(driver, Operand::a, operand_layout(Operand::a, launch, design), a_),
              filled(driver, Operand::b, operand_layout(Operand::b, launch, design), b_),
              filled(driver, Operand::c, c_layout_, {})};
}

Index KnownAnswer::count_wrong_rows() const {
  buffers_.c->sync_from_device(0, c_layout_.bytes());
  std::mt19937_64 random;
  return count_inexact_rows(
      a_, b_, {static_cast<float*>(buffers_.c->data()), a_.rows(), b_.cols(), c_layout_.pitch, 1}, random);
}

}  // namespace xdna_gemm::staged
