#include "gemm/validate.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "gemm/validate_weights.hpp"
#include "tests/cli/program.hpp"
#include "xdna_gemm/bounds.hpp"
#include "xdna_gemm/npy.hpp"

namespace xdna_gemm::test {
namespace {

using cli::ConstView;
using nlohmann::json;
using View = MatrixView<float>;

// Two layers of 8 channels and 11 words. Element i of each tensor is `scale` sin(i).
std::vector<TensorInfo> tiny_gpt2(const std::string& prefix) {
  std::vector<TensorInfo> tensors{{prefix + "wte.weight", {11, 8}}};
  for (const std::string& block : {prefix + "h.0.", prefix + "h.1."}) {
    tensors.push_back({block + "attn.c_attn.weight", {8, 24}});
    tensors.push_back({block + "attn.c_proj.weight", {8, 8}});
    tensors.push_back({block + "mlp.c_fc.weight", {8, 32}});
    tensors.push_back({block + "mlp.c_proj.weight", {32, 8}});
  }
  return tensors;
}

void save(const ScratchFolder& folder, const std::vector<TensorInfo>& tensors, float scale = 1) {
  SafetensorsWriter writer(folder / "model.safetensors", tensors);
  for (const TensorInfo& tensor : tensors) {
    std::vector<float> values(tensor.element_count());
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = scale * std::sin(static_cast<float>(i));
    writer.write(tensor.name, values);
  }
  writer.commit();
}

cli::Multiply product_in(Format format) {
  return [context = Context({.design = {.format = format}, .threads = 1})](ConstView a, ConstView b, View c) {
    context.gemm(a, b, c);
  };
}

// Validates `subject` as if it were a bf16 backend.
cli::SizeResult judge(const std::string& shape, const cli::Multiply& subject) {
  return cli::validate({.targets = {shape}}, {subject, Design{}, product_in(Format::f32)}).front();
}

cli::SizeResult judge_with_fault(const std::string& shape, const std::function<void(View)>& fault) {
  return judge(shape, [&, sound = product_in(Format::bf16)](ConstView a, ConstView b, View c) {
    sound(a, b, c);
    fault(c);
  });
}

}  // namespace

TEST_CASE("validate diagnoses a miss") {
  CHECK_FALSE(judge("70x40x50", product_in(Format::bf16)).diagnosis);
  CHECK(judge("70x40x50", product_in(Format::bfp16)).diagnosis.value().cause() == Cause::format);
}

TEST_CASE_FIXTURE(Program, "validate passes a small model and reports its plans") {
  const json report = json::parse(output("validate --channels 16 --vocabulary 300 --tokens 70 --json"));
  CHECK(report["passed"] == true);
  REQUIRE(report["sizes"].size() == 12);
  const json& qkv = report["sizes"][0];
  CHECK(qkv["problem"] == json{70, 16, 48});
  CHECK(qkv["padded"] == json{256, 64, 128});
  CHECK(qkv["launch_count"] == 1);
  CHECK(qkv["sampled_elements"] == 64 * 48);
  for (const json& size : report["sizes"]) {
    // Rounding moves each of a product's two factors by at most 2^-8 of itself.
    CHECK(size["divergence"].get<double>() > 0);
    CHECK(size["divergence"].get<double>() < 0x1p-7);
  }
}

TEST_CASE_FIXTURE(Program, "validate takes ragged and empty shapes in bf16 and f32") {
  for (const std::string format : {"bf16", "f32"}) {
    CHECK(holds(output("validate 1x1x1 67x131x65 0x3x4 3x0x4 0x2000000000x0 --format " + format),
                "5 of 5 sizes passed"));
  }
  check_refused("validate 12x34", "not a shape");
  check_refused("validate 1000000x1x1000000", "GiB of memory");
  check_refused("validate 1x1x1 --tokens 3", "drop --tokens");
  check_refused("validate --model gpt5", "gpt2-medium");
}

TEST_CASE_FIXTURE(Program, "validate compares any two backends or formats and states the evidence") {
  const auto report = [&](const std::string& options) {
    return json::parse(output("validate 40x200x30 --json " + options));
  };
  const json conformance = report("--backend sim --against-backend exact");
  CHECK(conformance["sizes"][0]["differing_elements"] == 0);
  CHECK(conformance["subject"]["arithmetic"]["evidence"] == "captured");

  const json devices = report("--backend exact --device npu2 --against-device npu1");
  CHECK(devices["subject"]["arithmetic"]["evidence"] == "inferred");
  CHECK(devices["baseline"]["arithmetic"]["name"] == "npu1_bf16");
  CHECK(devices["sizes"][0]["differing_elements"] > 0);

  const json formats = report("--format bfp16 --rounding floor --against-format bf16");
  CHECK(formats["subject"]["arithmetic"].is_null());
  CHECK(formats["baseline"]["format"] == "bf16");
  CHECK(holds(output("validate 9x9x9 --backend exact --format bfp16"), "npu2_bfp16, partly captured: "));
}

TEST_CASE_FIXTURE(Program, "validate gives the baseline the manifest whose launches cut K") {
  output("manifest 64x64x64 --toolchain whole_array -o bundle");
  for (const std::string pair : {"--backend sim --against-backend exact",
                                 "--backend exact --against-backend sim --against-device npu1"}) {
    CHECK(holds(output("validate 40x200x30 --manifest bundle " + pair), "1 of 1 sizes passed"));
  }
}

TEST_CASE_FIXTURE(Program, "validate takes the user's own matrices") {
  const std::vector<float> values{1, 2, 3, 4, 5, 1 + 0x1p-9F};
  for (const Index rows : {2, 3}) {
    Matrix<float> matrix(rows, 6 / rows);
    std::ranges::copy(values, matrix.values().begin());
    write_npy(folder / (rows == 2 ? "a.npy" : "b.npy"), matrix);
  }
  const json size = json::parse(output("validate --inputs a.npy b.npy --json"))["sizes"][0];
  CHECK(size["problem"] == json{2, 3, 2});
  CHECK(size["differing_elements"] == 3);  // those that the last value, which bf16 rounds, has a part in
  check_refused("validate --inputs a.npy a.npy", "a.npy");
}

TEST_CASE("one differing bit is a miss between two backends of one arithmetic") {
  const auto nudged = [sound = product_in(Format::bf16)](ConstView a, ConstView b, View c) {
    sound(a, b, c);
    c(1, 2) = std::nextafter(c(1, 2), 0.0F);
  };
  const auto results = cli::validate(
      {.targets = {"4x64x4"}}, {product_in(Format::bf16), Design{}, nudged, Arithmetic::npu1_bf16, true});
  CHECK(results[0].misses() ==
        std::vector<std::string>{"1 elements differ from the baseline, which has the same arithmetic"});
}

TEST_CASE("bfp16 chooses the first device that has it") {
  CHECK(DesignFlags{.given = {{"format", "bfp16"}}}.design().device.name == "npu2");
  CHECK(DesignFlags{}.design() == Design{});
}

TEST_CASE_FIXTURE(Program, "validate uses every matrix of a checkpoint forward and backward") {
  for (const char* prefix : {"", "transformer."}) {
    save(folder, tiny_gpt2(prefix));
    const json report = json::parse(output("validate --weights . --tokens 5 --json"));
    int products = 0;
    for (const json& size : report["sizes"]) products += size["weight_products"].get<int>();
    CHECK(products == 2 * 9);
  }
  const cli::ModelWeights weights(folder.path());
  const auto element = [&](Layer layer, Pass pass, Index row, Index col) {
    const Index out = layer == Layer::logits ? 128 : 8;
    const Shape shape = pass == Pass::forward ? Shape{5, 8, out} : Shape{5, out, 8};
    return weights.used_by(shape, {.pass = pass, .layer = layer}).at(0).read(pass).view()(row, col);
  };
  CHECK(element(Layer::attention_projection, Pass::forward, 1, 2) == doctest::Approx(std::sin(10)));
  CHECK(element(Layer::attention_projection, Pass::dx, 1, 2) == doctest::Approx(std::sin(17)));
  CHECK(element(Layer::logits, Pass::forward, 1, 2) == doctest::Approx(std::sin(17)));
  CHECK(element(Layer::logits, Pass::dx, 127, 7) == 0);
}

TEST_CASE_FIXTURE(Program, "validate refuses what is not a sound GPT-2") {
  std::vector<TensorInfo> tensors = tiny_gpt2("");
  save(folder, tensors, NAN);
  check_refused("validate --weights model.safetensors", "holds NaN");
  tensors.back().shape = {8, 32};
  save(folder, tensors);
  check_refused("validate --weights model.safetensors", "is 8x32, but a GPT-2 of 8 channels has 32x8");
  tensors.pop_back();
  save(folder, tensors);
  check_refused("validate --weights model.safetensors", "no matrix h.1.mlp.c_proj.weight");
}

TEST_CASE_FIXTURE(Program, "validate exits 1 when sums overflow") {
  save(folder, tiny_gpt2(""), 3e38F);
  CHECK(holds(output("validate --weights . --tokens 5", 1), "MISS 5x8x24: with B = h.0.attn.c_attn.weight"));
  CHECK(json::parse(output("validate --weights . --tokens 5 --json", 1))["passed"] == false);
}

TEST_CASE("the bound catches the wrong rounding and a small error in any corner") {
  CHECK(judge("200x16x200", product_in(Format::bf16)).misses().empty());
  CHECK(judge("200x16x200", product_in(Format::f32)).error.share_of_bound > 1);
  for (const Index row : {0, 199}) {
    for (const Index col : {0, 199}) {
      // The bound is below 16 x 16 x 2^-24.
      const auto error = judge_with_fault("200x16x200", [&](View c) { c(row, col) += 0x1p-14F; }).error;
      CHECK(error.share_of_bound > 1);
      CHECK(error.row == row);
      CHECK(error.col == col);
    }
  }
}

TEST_CASE("small integers catch what the bound and the sample let through") {
  const cli::SizeResult dropped = judge("3x50000x3", [](ConstView a, ConstView b, View c) {
    product_in(Format::bf16)(a.block(0, 0, 3, a.cols - 8), b.block(0, 0, b.rows - 8, 3), c);
  });
  CHECK(dropped.error.share_of_bound < 1);
  CHECK(dropped.misses() == std::vector<std::string>{"with small integers, 3 of 3 rows are wrong"});
  CHECK(judge_with_fault("300x8x300", [](View c) { c(123, 45) += 1; }).inexact_rows == 1);
  CHECK(judge_with_fault("300x8x300", [](View c) { c(123, 45) += 0.25F; }).inexact_rows == 1);
  CHECK(judge_with_fault("300x8x300", [](View c) { ++c(7, 8), --c(7, 9); }).inexact_rows == 1);
  CHECK(judge("4x4x4", [](ConstView, ConstView, View) {}).misses().size() == 3);
}

TEST_CASE("the bfp16 reference shares an exponent among 8 and carries") {
  // In the first block, steps of 1 would make 127.5 round to 128, so they are 2: 128, 4 and 0. The ninth
  // value has a block to itself.
  const std::vector<float> a{127.5, 3, 1, 0, 0, 0, 0, 0, 0.25};
  const std::vector<float> ones(9, 1);
  const float c = 132.25;
  cli::Random random(1);
  const auto share = [&](Format format) {
    return cli::sample_error(row_major(a.data(), 1, 9), row_major(ones.data(), 9, 1), row_major(&c, 1, 1),
                             {.format = format}, summation_bound(9), random)
        .share_of_bound;
  };
  CHECK(share(Format::bfp16) == 0);
  CHECK(share(Format::bf16) > 1);
}

TEST_CASE("the bound and the integers follow K") {
  CHECK(summation_bound(0).at(0) == 0);
  CHECK(summation_bound(1 << 23).relative == 1);
  CHECK(std::isinf(summation_bound(1 << 24).at(1)));
  CHECK(small_integer_limit(50304) == 7);
  CHECK(small_integer_limit(1 << 22) == 2);
}

}  // namespace xdna_gemm::test
