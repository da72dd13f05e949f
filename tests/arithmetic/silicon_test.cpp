// The scalar models against other people's captures from real NPUs.

#include <doctest/doctest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/support/reference_data.hpp"
#include "xdna_gemm/arithmetic.hpp"

namespace xdna_gemm::test {
namespace {

using Fields = std::vector<std::string>;

// Without its header.
std::vector<Fields> read_csv(const std::filesystem::path& path) {
  std::ifstream file(path);
  std::vector<Fields> rows;
  for (std::string line; std::getline(file, line);) {
    std::istringstream cells(line);
    Fields& row = rows.emplace_back();
    for (std::string cell; std::getline(cells, cell, ',');) row.push_back(cell);
  }
  REQUIRE(!rows.empty());
  return {rows.begin() + 1, rows.end()};
}

template <class T, class Bits>
std::vector<T> from_hex(const std::string& text) {
  std::istringstream words(text);
  std::vector<T> values;
  for (std::uint32_t word = 0; words >> std::hex >> word;)
    values.push_back(std::bit_cast<T>(static_cast<Bits>(word)));
  return values;
}

constexpr auto floats = from_hex<float, std::uint32_t>;
constexpr auto halves = from_hex<Bf16, std::uint16_t>;
constexpr auto signed_bytes = from_hex<std::int8_t, std::uint8_t>;

bool same(float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); }

}  // namespace

TEST_CASE("npu1's instruction gives every captured lane") {
  const auto path = reference_data("silicon/aie2_vmul.csv");
  if (!path) return;
  const auto matches = [](const Fields& row) {
    std::vector<Bf16> operands;
    for (int i = 1; i <= 16; ++i) operands.push_back(halves(row[i])[0]);
    return same(
        multiply_accumulate(floats(row[0])[0], std::span(operands).first(8), std::span(operands).last(8)),
        floats(row[17])[0]);
  };
  CHECK(std::ranges::count_if(read_csv(*path), matches) == 864);
}

TEST_CASE("npu1's chains of instructions give every captured result") {
  const auto path = reference_data("silicon/aie2_vmac_chain.csv");
  if (!path) return;
  const auto matches = [](const Fields& row) {
    const std::vector<Bf16> a = halves(row[4]);
    const std::vector<Bf16> b = halves(row[5]);
    float sum = floats(row[3])[0];
    for (std::size_t k = 0; k < a.size(); k += 8) sum = multiply_accumulate(sum, {&a[k], 8}, {&b[k], 8});
    return same(to_float(to_bf16(sum)), to_float(halves(row[6])[0]));
  };
  CHECK(std::ranges::count_if(read_csv(*path), matches) == 616);
}

TEST_CASE("to_bf16 is the core's ties-to-even conversion apart from subnormals") {
  const auto path = reference_data("silicon/aie2_f32_to_bf16.csv");
  if (!path) return;
  int compared = 0;
  for (const Fields& row : read_csv(*path)) {
    const float value = floats(row[1])[0];
    if (row[0] != "12" || std::fpclassify(value) == FP_SUBNORMAL) continue;
    CHECK_MESSAGE(same(to_float(to_bf16(value)), to_float(halves(row[2])[0])), row[1]);
    ++compared;
  }
  CHECK(compared > 0);
}

TEST_CASE("the conversion to bfp16 gives every captured block") {
  const auto path = reference_data("silicon/aie2p_f32_to_bfp16.csv");
  if (!path) return;
  const std::vector<Fields> rows = read_csv(*path);
  CHECK(rows.size() == 28);
  for (const Fields& row : rows) {
    INFO(row[2]);
    const std::vector<float> values = floats(row[2]);
    const Bfp16Block block = to_bfp16(std::span(values).first<8>(), Rounding::floor);
    CHECK(block.exponent == std::stoi(row[3], nullptr, 16));
    // What Inf and NaN leave in the mantissas is outside the contract.
    if (block.exponent != Bfp16Block::not_finite)
      CHECK(std::ranges::equal(block.mantissas, signed_bytes(row[4])));
  }
}

TEST_CASE("bfp16 sums give the 64 reconstructed lanes") {
  const auto path = reference_data("silicon/aie2p_bfp16_mac_reconstructed.json");
  if (!path) return;
  const auto data = nlohmann::json::parse(std::ifstream(*path));
  const auto block = [&](const std::string& line, std::size_t index) {
    Bfp16Block result{.exponent = data["block_exp"][index]};
    for (std::size_t k = 0; k < 8; ++k)
      result.mantissas[k] = signed_bytes(line.substr(2 * (8 * index + k), 2))[0];
    return result;
  };
  for (std::size_t lane = 0; lane < 64; ++lane) {
    float sum = 0;
    for (std::size_t i = 0; i < 64; ++i)
      sum = multiply_accumulate(sum, block(data["a_rows"][lane / 8], i), block(data["b_cols"][lane % 8], i));
    CHECK(sum == floats(data["out"][lane])[0]);
  }
}

}  // namespace xdna_gemm::test
