#include <algorithm>

#include <cmath>
#include <numeric>
#include <set>

#include "fingerprint.hpp"
#include "tests/finetune/workshop.hpp"
#include "tests/support/errors.hpp"
#include "train/batches.hpp"
#include "train/sampling.hpp"
#include "train/tensors.hpp"

namespace finetune {
namespace {

TEST_CASE("the generator is SplitMix64") {
  Random random(0);
  CHECK(random.next() == 0xE220A8397B1DCDAFU);
  CHECK(random.next() == 0x6E789E6AA1B965F4U);
}

TEST_CASE("a fingerprint does not depend on how its bytes are cut") {
  const std::string_view text = "twenty-one bytes long";
  const auto bytes = std::as_bytes(std::span(text));
  for (std::size_t cut = 0; cut < bytes.size(); ++cut)
    CHECK(Fingerprint().add(bytes.first(cut)).add(bytes.subspan(cut)).text() == fingerprint(text));
}

TEST_CASE("each epoch has every training sequence once and no validation target") {
  Dataset data{std::vector<Token>(111)};
  std::iota(data.tokens.begin(), data.tokens.end(), 0);
  const Settings settings{.batch = 1, .context = 5, .validation_tokens = 10};
  Batches batches(data, settings, "");
  CHECK(batches.validation().example(0).tokens[1] == 101);
  REQUIRE(batches.sequences_per_epoch() == 20);
  std::vector<Token> targets[2];
  for (Index position = 0; position < 40; ++position) {
    const Batch batch = batches.at(position);
    CHECK(batch.inputs[0] + 1 == batch.targets[0]);
    CHECK(Batches(data, settings, "").at(position).inputs[0] == batch.inputs[0]);
    std::ranges::copy(batch.targets, std::back_inserter(targets[position / 20]));
  }
  CHECK(targets[0] != targets[1]);
  for (const auto& epoch : targets)
    CHECK(std::ranges::is_permutation(epoch, std::span(data.tokens).subspan(1, 100)));
}

TEST_CASE("tokens are drawn from the softmax of the top k") {
  const std::vector<float> logits{std::log(2.0F), 0, std::log(3.0F), -0.1F};
  constexpr double expected[] = {4.0 / 14, 1.0 / 14, 9.0 / 14, 0};  // a temperature of 1/2 squares the odds
  constexpr int draws = 20'000;
  int counts[4] = {};
  Random random(0);
  for (int draw = 0; draw < draws; ++draw)
    ++counts[sample_token(logits, {.temperature = 0.5, .top_k = 3}, random)];
  for (int token = 0; token < 4; ++token) {
    const double p = expected[token];
    CHECK(std::abs(counts[token] - draws * p) <= 4 * std::sqrt(draws * p * (1 - p)));
  }
}

TEST_CASE("top p keeps the fewest tokens that have that much of the probability") {
  const std::vector<float> logits{std::log(0.2F), std::log(0.5F), std::log(0.3F)};
  for (const auto& [top_p, expected] : {std::pair(0.49, std::set{1}), {0.51, {1, 2}}, {0.81, {0, 1, 2}}}) {
    Random random(0);
    std::set<Token> drawn;
    for (int draw = 0; draw < 200; ++draw)
      drawn.insert(sample_token(logits, {.temperature = 1, .top_p = top_p}, random));
    CHECK(drawn == expected);
  }
}

TEST_CASE_FIXTURE(Workshop, "linear weights are transposed on the way in and out") {
  const Parameters weights = load_weights(folder / "model");
  Matrix<float> stored(20, 60);
  xdna_gemm::SafetensorsReader(folder / "model/model.safetensors")
      .read("h.1.attn.c_attn.weight", stored.values());
  for (Index in = 0; in < 20; ++in) {
    for (Index out = 0; out < 60; ++out) CHECK(weights.blocks[1].qkv.weight.wide(out, in) == stored(in, out));
  }
  save_tensors(weights, folder / "copy");
  CHECK((read("copy") == read("model/model.safetensors")));
}

TEST_CASE_FIXTURE(Workshop, "a config that we would compute wrongly is refused by name") {
  const std::pair<const char*, const char*> cases[] = {
      {R"("model_type": "gemma")", "gemma"},
      {R"("architectures": ["GPT2ForSequenceClassification"])", "GPT2ForSequenceClassification"},
      {R"("activation_function": "gelu")", "activation_function"},
      {R"("tie_word_embeddings": false)", "tie_word_embeddings"},
      {R"("add_cross_attention": true)", "add_cross_attention"},
      {R"("scale_attn_weights": false)", "scale_attn_weights"},
      {R"("scale_attn_by_inverse_layer_idx": true)", "scale_attn_by_inverse_layer_idx"},
      {R"("pruned_heads": {"0": [1]})", "pruned_heads"},
      {R"("quantization_config": {"bits": 4})", "quantization_config"},
      {R"("layer_norm_epsilon": "small")", "layer_norm_epsilon"},
      {R"("n_head": 3)", "a divisor of n_embd"},
      {R"("n_head": 0)", "n_head = 0"},
      {R"("n_layer": 18446744073709551615)", "n_layer"},
      {R"("n_embd": 4000000, "n_layer": 1000)", "GB of memory"},
      {R"("n_embd": 40)", "has the shape [272, 20], but config.json implies [272, 40]"},
      {R"("n_layer": 3)", "lack tensor h.2."},
      {R"("n_layer": 1)", "has tensor h.1."},
      {R"("n_layer")", "not valid JSON"}};
  for (const auto& [overrides, cause] : cases) {
    write_config(overrides);
    CHECK_ERROR(load_weights(folder / "model"), cause);
  }
}

TEST_CASE_FIXTURE(Workshop, "a stored head must equal the embedding") {
  const Parameters weights = load_weights(folder / "model");
  std::vector<float> head(weights.token_embedding.wide.data, weights.token_embedding.wide.data + 272 * 20);
  const auto save_with_head = [&] {
    std::vector<xdna_gemm::TensorInfo> declared{{"lm_head.weight", {272, 20}}};
    declare_tensors(weights, "transformer.", declared);
    xdna_gemm::SafetensorsWriter writer(folder / "model/model.safetensors", declared);
    writer.write("lm_head.weight", head);
    write_tensors(weights, "transformer.", writer);
    writer.commit();
  };
  save_with_head();
  CHECK(std::ranges::equal(load_weights(folder / "model").values(), weights.values()));
  head.back() += 1;
  save_with_head();
  CHECK_ERROR(load_weights(folder / "model"), "lm_head.weight that differs");
}

}  // namespace
}  // namespace finetune
