#include "train/passes.hpp"

#include <doctest/doctest.h>

#include <numeric>

#include "tests/model/small_run.hpp"
#include "tests/support/matrices.hpp"
#include "xdna_gemm/workload.hpp"

namespace finetune::test {
namespace {

using xdna_gemm::Backend;
using xdna_gemm::Context;

Config half_a_billion() {
  return xdna_gemm::parse_model_config(R"({
      "model_type": "qwen2", "num_hidden_layers": 24, "num_attention_heads": 14, "num_key_value_heads": 2,
      "hidden_size": 896, "intermediate_size": 4864, "vocab_size": 151936})");
}

Context fast_npu2() { return Context({.backend = Backend::sim, .design = fast_design(xdna_gemm::npu2)}); }

std::vector<Round> rounds_of(const std::vector<Index>& lengths, Index batch, const Layout& trained,
                             const Context& context, Index room = 0) {
  std::vector<PassSize> sizes;
  sizes.reserve(lengths.size());
  for (const Index length : lengths) sizes.push_back({length, length});
  return PassPlanner(trained, context).plan(sizes, batch, room);
}

TEST_CASE("passes fill the NPU's blocks and pair up where that pays") {
  using Rounds = std::vector<Round>;
  const Layout lora{half_a_billion(), Lora{}};
  CHECK(rounds_of({512, 512}, 2, lora, fast_npu2()) == Rounds{{{1}, {0}}});
  CHECK(rounds_of({100, 200, 156, 56}, 4, lora, fast_npu2()) == Rounds{{{1, 3}, {0, 2}}});
  CHECK(rounds_of({64, 64, 64, 64}, 4, lora, fast_npu2()) == Rounds{{{0, 1, 2, 3}}});
  CHECK(rounds_of({100, 200, 156, 56}, 1, lora, fast_npu2(), 256) == Rounds{{{0, 2}}, {{1, 3}}});
  CHECK(rounds_of({100, 200, 156, 56}, 2, lora, Context(), 512) == Rounds{{{0, 1}}, {{2, 3}}});
  CHECK(rounds_of({512, 512}, 2, half_a_billion(), fast_npu2()) == Rounds{{{0, 1}}});
  CHECK(rounds_of({1024, 1024}, 2, half_a_billion(), fast_npu2()) == Rounds{{{1}, {0}}});
}

TEST_CASE("a step's rounds hold each sequence once and no more tokens than its batches did") {
  xdna_gemm::test::Random random(1);
  const Layout lora{half_a_billion(), Lora{}};
  const Context npu = limit_padding(fast_npu2());
  for (const Index batch : {1, 2, 3}) {
    std::vector<Index> lengths(4 * batch);
    for (Index& length : lengths) length = xdna_gemm::test::uniform(random, 1, 400);
    Index most = 0;
    for (auto first = lengths.begin(); first != lengths.end(); first += batch)
      most = std::max(most, std::accumulate(first, first + batch, Index{0}));
    std::vector<int> uses(lengths.size());
    for (const Round& round : rounds_of(lengths, batch, lora, npu)) {
      Index tokens = 0;
      for (const Picks& pass : round) {
        for (const Index pick : pass) {
          ++uses[pick];
          tokens += lengths[pick];
        }
      }
      CHECK(tokens <= most);
    }
    CHECK(uses == std::vector(lengths.size(), 1));
  }
}

TEST_CASE("a model's limits keep its padding within a tenth and leave its narrow layers on the NPU") {
  const Context npu = limit_padding(fast_npu2(), padding_limits({half_a_billion(), Lora{}}, fast_npu2()));
  for (const Index rows : {256, 300, 470, 505, 1000}) {
    double useful = 0;
    double padded = 0;
    for (const auto& [shape, roles, calls] :
         training_workload(half_a_billion(), rows, xdna_gemm::Weights::frozen)) {
      useful += static_cast<double>(calls) * npu_portion(npu, shape).shape.flops();
      padded += static_cast<double>(calls) * npu_portion(npu, shape).padded.flops();
    }
    CHECK(useful >= 0.9 * padded);
  }
  CHECK(npu_portion(npu, {256, 4864, 896}).shape.n == 896);  // an eighth of it is padding
}

TEST_CASE("a step out of phase has the bits of its passes run one after the other") {
  for (const bool adapts : {true, false}) {
    // One pass has two slices of the head and the other has one, so their turns do not pair up.
    SmallRun run({320, 190, 70}, adapts);
    run.settings.recompute = adapts;
    const Context npu = limit_padding(Context({.backend = Backend::sim, .design = tiny_blocks}));
    REQUIRE(run.passes_at_once(npu) == 2);
    const std::vector<float> out_of_phase = run.gradients(npu);
    run.settings.out_of_phase = false;
    CHECK(out_of_phase == run.gradients(npu));
  }
}

TEST_CASE("filled and paired passes give the gradient of the plain batch") {
  for (const bool adapts : {true, false}) {
    SmallRun run({270, 20, 275, 290, 266, 31}, adapts);
    const std::vector<float> plain = run.gradients(Context(), 1);
    run.settings.batch = 3;
    run.settings.accumulate = 2;
    // A share of 0 leaves every row to `cpu`, so only the order of the sums over the tokens differs.
    const Context npu({.backend = Backend::exact, .design = tiny_blocks, .npu_share = 0});
    REQUIRE(run.passes_at_once(npu) == 2);
    const std::vector<float> paired = run.gradients(npu, 1);
    double error = 0;
    for (std::size_t i = 0; i < plain.size(); ++i) error += std::pow(paired[i] - plain[i], 2);
    // A pass's scale may differ in its last bit, which turns a few roundings to bf16 the other way.
    CHECK(std::sqrt(error / std::inner_product(plain.begin(), plain.end(), plain.begin(), 0.0)) < 0x1p-8);
  }
}

}  // namespace
}  // namespace finetune::test
