#include "support/number.hpp"

#include <doctest/doctest.h>

#include "tests/support/errors.hpp"

namespace xdna_gemm::test {

TEST_CASE("a typed number has the value that its writer meant or is refused") {
  for (const char* ten : {"10", "010", "+10", " 10 ", "1_0", "0xA"}) CHECK(parse_number<int>(ten) == 10);
  for (const char* half : {"0.5", ".5", "5e-1", "00.50"}) CHECK(parse_number<double>(half) == 0.5);
  CHECK(parse_number<int>("-3") == -3);
  CHECK_ERROR(parse_number<double>("0,001"), "comma");
  CHECK_ERROR(parse_number<int>("1,000"), "comma");
  for (const char* text : {"", " ", "1.5", "1e3", "true", "_1", "1 0", "+-1", "0x", "0x-1"})
    CHECK_ERROR(parse_number<int>(text), "is not a whole number");
  for (const char* text : {"", "1e", "1.2.3", "5%"})
    CHECK_ERROR(parse_number<double>(text), "is not a number");
  CHECK_ERROR(parse_number<int>("4294967297"), "out of range");
  CHECK_ERROR(parse_number<unsigned>("-1"), "out of range");
  CHECK_ERROR(parse_number<float>("1e50"), "out of range");
}

}  // namespace xdna_gemm::test
