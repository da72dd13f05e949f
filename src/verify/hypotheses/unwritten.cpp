// The buffer still holds what it held before the launch.
#include <fmt/format.h>

#include <cmath>

#include "src/verify/inquiry.hpp"

namespace xdna_gemm::verify {

void test_blank_tiles(Inquiry& inquiry) {
  for (const float blank : {0.0F, std::nanf("")}) {
    const auto is_blank = [&](Index row, Index col) { return alike(inquiry.c(row, col), blank); };
    inquiry.test(
        {Cause::unwritten, blank == 0 ? "every value is zero" : "every value is NaN"},
        [&](const Suspect& tile) { return tile.certain && tile.all(is_blank); }, 0);
  }
}

// Where the right values are all one, so are those of any other fault.
void test_fill_patterns(Inquiry& inquiry) {
  inquiry.search_each([&](const Suspect& first) {
    const float fill = inquiry.c(first.worst.row, first.worst.col);
    const float displaced = inquiry.band.at(first.worst.row, first.worst.col).model;
    const auto bits = std::bit_cast<std::uint32_t>(fill);
    const bool is_usual = std::isnan(fill) || (bits >> 24) == (bits >> 16 & 0xFFU) || fill == 0;
    const auto is_filled = [&](const Suspect& tile) {
      return tile.certain && tile.all([&](Index row, Index col) {
        return alike(inquiry.c(row, col), fill) || inquiry.standing(row, col) == Standing::right;
      });
    };
    const auto displaces_one_value = [&](Index row, Index col) {
      return inquiry.standing(row, col) == Standing::right || inquiry.band.at(row, col).model == displaced;
    };
    if (!is_filled(first) || (!is_usual && first.all(displaces_one_value))) return false;
    inquiry.test({Cause::unwritten, fmt::format("every wrong value is {} (0x{:08X} in f32)", fill, bits)},
                 is_filled);
    return true;
  });
}

}  // namespace xdna_gemm::verify
