// A file is a signature, a version, the length of a header, the header, and the elements. The header is a
// Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
#include "xdna_gemm/npy.hpp"

#include <algorithm>
#include <charconv>
#include <optional>
#include <vector>

#include "src/io/complaints.hpp"
#include "src/io/decode.hpp"
#include "support/fail.hpp"

namespace xdna_gemm {
namespace {

constexpr std::string_view signature = "\x93NUMPY";
constexpr std::size_t version_bytes = 2;
constexpr std::uint64_t max_header_bytes = 1 << 16;  // a matrix needs 128

struct NpyHeader {
  io::FloatType type = io::FloatType::f32;
  std::endian order = std::endian::little;
  bool fortran_order = false;
  std::vector<Index> shape;
};

class HeaderParser {
 public:
  HeaderParser(std::string path, std::string_view text, NpyIntegers integers)
      : path_(std::move(path)), text_(text), rest_(text), integers_(integers) {}

  NpyHeader parse() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<std::vector<Index>> shape;
    expect("{");
    items("}", [&] {
      const std::string_view key = string();
      expect(":");
      if (key == "descr") {
        descr = accept("[") ? "a record" : string();
        check_descr(*descr);
      } else if (key == "fortran_order") {
        fortran_order = boolean();
      } else if (key == "shape") {
        shape = tuple();
      } else {
        malformed();
      }
    });
    if (!descr || !fortran_order || !shape) malformed();
    const io::FloatType type = (*descr)[1] != 'f'      ? io::FloatType::bf16
                               : descr->ends_with('2') ? io::FloatType::f16
                               : descr->ends_with('4') ? io::FloatType::f32
                                                       : io::FloatType::f64;
    return {type, descr->starts_with('>') ? std::endian::big : std::endian::little, *fortran_order, *shape};
  }

 private:
  [[noreturn]] void malformed() const {
    fail(ErrorCode::bad_file, "{} has a malformed header; save it again with np.save. The header is {}",
         path_, io::excerpt(text_));
  }

  void check_descr(std::string_view descr) const {
    for (const std::string_view known : {"<f2", "<f4", "<f8", ">f2", ">f4", ">f8", "<V2", ">V2", "|V2"}) {
      if (descr == known) return;
    }
    if (descr == "<u2" || descr == ">u2" || descr == "<i2" || descr == ">i2") {
      if (integers_ == NpyIntegers::bf16_bits) return;
      fail(ErrorCode::bad_file,
           "{} has dtype {}. If those are the bits of bf16 values, say so with --uint16-is-bf16; if they are "
           "integers, convert them with astype(np.float32)",
           path_, io::excerpt(descr));
    }
    fail(ErrorCode::bad_file,
         "{} has dtype {}, not bfloat16, float16, float32 or float64: convert it with astype(np.float32)",
         path_, io::excerpt(descr));
  }

  void skip_space() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool accept(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) malformed();
  }

  // Comma-separated items up to `closer`; the last may have a comma too.
  template <class ReadItem>
  void items(std::string_view closer, ReadItem read_item) {
    while (!accept(closer)) {
      read_item();
      if (!accept(",")) return expect(closer);
    }
  }

  std::string_view string() {
    if (!accept("'") && !accept("\"")) malformed();
    const std::size_t length = rest_.find_first_of("'\"");
    if (length == std::string_view::npos) malformed();
    const std::string_view value = rest_.substr(0, length);
    rest_.remove_prefix(length + 1);
    return value;
  }

  bool boolean() {
    if (accept("True")) return true;
    expect("False");
    return false;
  }

  std::vector<Index> tuple() {
    std::vector<Index> sizes;
    expect("(");
    items(")", [&] {
      skip_space();
      const auto [stop, error] =
          std::from_chars(rest_.data(), rest_.data() + rest_.size(), sizes.emplace_back());
      if (error != std::errc{}) malformed();
      rest_.remove_prefix(stop - rest_.data());
      accept("L");  // Python 2's long integers
    });
    return sizes;
  }

  std::string path_;
  std::string_view text_;
  std::string_view rest_;
  NpyIntegers integers_;
};

// Returns the header and the offset of the elements.
std::pair<NpyHeader, std::uint64_t> read_header(const InputFile& file, NpyIntegers integers) {
  const std::string path = file.path().string();
  if (file.size_bytes() < signature.size() || file.read(0, signature.size()) != signature) {
    io::fail_wrong_kind(file, "an .npy file");
  }
  const std::uint64_t major = io::read_unsigned(file, signature.size(), 1);
  const std::uint64_t minor = io::read_unsigned(file, signature.size() + 1, 1);
  if (major < 1 || major > 3 || minor != 0) {
    fail(ErrorCode::bad_file, "{} is .npy version {}.{}, not 1.0, 2.0 or 3.0", path, major, minor);
  }
  const std::size_t length_bytes = major == 1 ? 2 : 4;
  const std::uint64_t length = io::read_unsigned(file, signature.size() + version_bytes, length_bytes);
  if (length > max_header_bytes) {
    fail(ErrorCode::bad_file, "{} has a header of {} bytes: the limit is {}", path, length, max_header_bytes);
  }
  const std::uint64_t start = signature.size() + version_bytes + length_bytes;
  const std::string text = file.read(start, length);
  return {HeaderParser(path, text, integers).parse(), start + length};
}

// Transposes a few columns at a time: enough to write whole cache lines, without a second copy of the matrix.
void read_by_columns(const InputFile& file, std::uint64_t offset_bytes, const NpyHeader& header,
                     Matrix<float>& matrix) {
  Matrix<float> panel(std::min<Index>(16, matrix.cols()), matrix.rows());
  for (Index first = 0; first < matrix.cols(); first += panel.rows()) {
    const Index width = std::min(panel.rows(), matrix.cols() - first);
    io::read_floats(file, offset_bytes + first * matrix.rows() * size_bytes(header.type), header.type,
                    header.order, panel.values().first(width * matrix.rows()));
    for (Index row = 0; row < matrix.rows(); ++row) {
      for (Index col = 0; col < width; ++col) matrix(row, first + col) = panel(col, row);
    }
  }
}

}  // namespace

Matrix<float> read_npy(const std::filesystem::path& path) { return read_npy(path, NpyIntegers::refused); }

Matrix<float> read_npy(const std::filesystem::path& path, NpyIntegers integers) {
  const InputFile file(path);
  const auto [header, offset_bytes] = read_header(file, integers);
  if (header.shape.empty() || header.shape.size() > 2) {
    fail(ErrorCode::bad_file, "{} has {} dimensions, but a matrix has 2: reshape it", path.string(),
         header.shape.size());
  }
  const Index rows = header.shape.size() == 2 ? header.shape.front() : 1;
  const Index cols = header.shape.back();
  std::uint64_t expected_bytes = 0;
  try {
    expected_bytes = checked_element_count(rows, cols) * size_bytes(header.type);
  } catch (const Error& error) {
    fail(ErrorCode::bad_file, "{}: {}", path.string(), error.what());
  }
  if (const std::uint64_t found_bytes = file.size_bytes() - offset_bytes; found_bytes != expected_bytes) {
    fail(ErrorCode::bad_file, "{} {}: its {}x{} elements take {} bytes, but {} follow the header",
         path.string(),
         found_bytes < expected_bytes ? "is truncated" : "holds more than one array, or is damaged", rows,
         cols, expected_bytes, found_bytes);
  }

  Matrix<float> matrix(rows, cols);
  if (header.fortran_order && rows > 1 && cols > 1) {
    read_by_columns(file, offset_bytes, header, matrix);
  } else {
    io::read_floats(file, offset_bytes, header.type, header.order, matrix.values());
  }
  return matrix;
}

void write_npy(const std::filesystem::path& path, const Matrix<float>& matrix) {
  // Version 1.0, and a header of 118 bytes, which holds any two sizes and aligns the elements to 64 bytes.
  constexpr char header_bytes = 118;
  const std::string header = fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}",
                                         matrix.rows(), matrix.cols());
  AtomicWriter writer(path);
  writer.write(std::string(signature) + std::string{1, 0, header_bytes, 0});
  writer.write(fmt::format("{:<{}}\n", header, header_bytes - 1));
  writer.write(std::as_bytes(matrix.values()));
  writer.commit();
}

}  // namespace xdna_gemm
