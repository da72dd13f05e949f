#include "xdna_gemm/npy.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/support/errors.hpp"
#include "tests/support/scratch_folder.hpp"
#include "xdna_gemm/file.hpp"

namespace xdna_gemm {
namespace {

std::string fixture(const std::string& name) { return IO_TEST_DATA + name + ".npy"; }

Matrix<float> parse_npy(std::string_view bytes) {
  return read_npy(test::ScratchFolder().file("a.npy", bytes));
}

std::string with_header(const std::string& header) {
  return "\x93NUMPY" + std::string{1, 0, static_cast<char>(header.size()), 0} + header;
}

template <class T = float>
std::string npy(const std::string& descr, const std::string& shape, const std::vector<T>& values = {}) {
  return with_header("{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + "}\n") +
         std::string(reinterpret_cast<const char*>(values.data()),
                     reinterpret_cast<const char*>(values.data() + values.size()));
}

}  // namespace

TEST_CASE("NumPy's files are read in every type and order and version") {
  for (const std::string name :
       {"f4", "f2_fortran", "f8_version2", "f2_big", "f4_big_version3", "f8_big_fortran"}) {
    CAPTURE(name);
    const Matrix<float> matrix = read_npy(fixture(name));
    REQUIRE(matrix.rows() == 3);
    REQUIRE(matrix.cols() == 19);
    for (int i = 0; i < 3 * 19; ++i) CHECK(matrix.values()[i] == static_cast<float>(i - 20) / 4);
  }
}

TEST_CASE("a written npy file equals NumPy's byte for byte") {
  const test::ScratchFolder folder;
  write_npy(folder / "copy.npy", read_npy(fixture("f4")));
  CHECK(read_file(folder / "copy.npy", 1000) == read_file(fixture("f4"), 1000));
  write_npy(folder / "empty.npy", Matrix<float>(0, max_dimension));
  CHECK(read_npy(folder / "empty.npy").cols() == max_dimension);
}

TEST_CASE("every float16 is widened exactly") {
  std::vector<std::uint16_t> patterns(1 << 16);
  std::iota(patterns.begin(), patterns.end(), 0);
  const Matrix<float> row = parse_npy(npy("'<f2'", "(65536,)", patterns));
  REQUIRE(row.rows() == 1);
  CHECK(std::ranges::all_of(patterns, [&](int bits) {
    const int exponent = bits >> 10 & 31;
    const int fraction = bits & 1023;
    const float value = row(0, bits);
    if (std::signbit(value) != (bits >= 0x8000)) return false;
    if (exponent == 31) return fraction == 0 ? std::isinf(value) : std::isnan(value);
    return std::abs(value) ==
           std::ldexp(exponent == 0 ? fraction : 1024 + fraction, std::max(exponent, 1) - 25);
  }));
}

TEST_CASE("float64 is rounded to the nearest float32") {
  const std::vector<double> values{1 + 0x1p-24, 1 + 0x1p-24 + 0x1p-50, -1e300};
  const Matrix<float> row = parse_npy(npy("\"<f8\"", "(1L, 3L)", values));
  CHECK(row(0, 0) == 1);
  CHECK(row(0, 1) == 1 + 0x1p-23F);
  CHECK(row(0, 2) == -INFINITY);
}

TEST_CASE("an npy file cut at any byte is refused") {
  const std::string whole = read_file(fixture("f2_fortran"), 1000);
  for (std::size_t size = 0; size < whole.size(); ++size) {
    CHECK_ERROR(parse_npy(whole.substr(0, size)), size < 6 ? "not an .npy file" : "truncated");
  }
  CHECK_ERROR(parse_npy(whole + whole), "more than one array");
}

TEST_CASE("bf16 is read as ml_dtypes saves it and from integers on request") {
  const std::vector<std::uint16_t> bits{0x3E8C, 0xC000};
  const test::ScratchFolder folder;
  for (const std::string descr : {"'<V2'", "'|V2'", "'<u2'", "'<i2'"}) {
    const auto path = folder.file("a.npy", npy(descr, "(1, 2)", bits));
    const bool is_void = descr[2] == 'V';
    if (!is_void) CHECK_ERROR(read_npy(path), "--uint16-is-bf16");
    const Matrix<float> matrix = is_void ? read_npy(path) : read_npy(path, NpyIntegers::bf16_bits);
    CHECK(std::ranges::equal(matrix.values(), std::array{0.2734375F, -2.0F}));
  }
}

TEST_CASE("a wrong or hostile npy file is refused with the cause") {
  for (const char* descr : {"'<i8'", "'|O'", "'<c8'", "'<f16'", "[('x', '<f4')]"}) {
    CHECK_ERROR(parse_npy(npy(descr, "(0, 0)")), "astype(np.float32)");
  }
  for (const char* shape : {"(1 2)", "(,)", "[1, 2]", "(99999999999999999999, 1)", "((((((("}) {
    CHECK_ERROR(parse_npy(npy("'<f4'", shape)), "malformed header");
  }
  CHECK_ERROR(parse_npy(with_header("{'descr': '<f4'}")), "malformed header");
  CHECK_ERROR(parse_npy(with_header("{'descr")), "malformed header");
  CHECK_ERROR(parse_npy(npy("'<f4'", "()")), "0 dimensions");
  CHECK_ERROR(parse_npy(npy("'<f4'", "(1, 1, 0)")), "3 dimensions");
  CHECK_ERROR(parse_npy(npy("'<f4'", "(-1, 0)")), "a.npy: a matrix cannot be");
  CHECK_ERROR(parse_npy(npy("'<f4'", "(4294967296, 4294967296)")), "too large");
  CHECK_ERROR(parse_npy(npy("'<f4'", "(1000000, 1000000)")), "truncated");
  CHECK_ERROR(parse_npy("\x93NUMPY" + std::string{4, 0}), "version 4.0");
  CHECK_ERROR(parse_npy("\x93NUMPY" + std::string{2, 0} + "zzzz"), "the limit is");
  CHECK_ERROR(parse_npy("PK\x03\x04......"), ".npz");
  CHECK_ERROR(parse_npy("1,2\r\n3,4\r\n"), R"(starts with "1,2\r\n)");
}

}  // namespace xdna_gemm
