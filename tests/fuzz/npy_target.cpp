// The input is an .npy file.
#include "tests/fuzz/input_files.hpp"
#include "tests/fuzz/properties.hpp"
#include "tests/fuzz/target.hpp"
#include "xdna_gemm/npy.hpp"

namespace xdna_gemm::fuzz {
namespace {

std::vector<std::string> npy_seeds() {
  std::vector<std::string> seeds;
  for (const auto& entry : std::filesystem::directory_iterator(XDNA_GEMM_SOURCE_DIR "/tests/io/data")) {
    if (entry.path().extension() == ".npy") seeds.push_back(contents_of(entry.path()));
  }
  return seeds;
}

bool run_npy(std::string_view input) {
  Matrix<float> matrix;
  const auto read = [&] { matrix = read_npy(scratch() / "in.npy"); };
  scratch().file("in.npy", input);
  if (refusal(read)) {
    // The header ends with its line, and its length is at byte 8, in a width that the version decides.
    const std::size_t end = input.find('\n', 10) + 1;
    if (end == 0) return false;
    const std::size_t width = input[6] == 1 ? 2 : 4;
    std::string mended(input);
    put_figure(mended, 8, width, end - 8 - width);
    if (!write_with_wanted_size("in.npy", mended, "elements take ", end, read)) return false;
  }
  require(2 * matrix.values().size() < std::filesystem::file_size(scratch() / "in.npy"),
          "the file has room for the elements");
  write_npy(scratch() / "out.npy", matrix);
  const Matrix<float> again = read_npy(scratch() / "out.npy");
  require(again.rows() == matrix.rows() && again.cols() == matrix.cols() &&
              same_bytes(again.values(), matrix.values()),
          "a matrix survives writing and reading");
  return true;
}

}  // namespace

const Target npy_target{"npy", npy_seeds, run_npy};

}  // namespace xdna_gemm::fuzz
