#include "model/model.hpp"

#include <functional>

#include "model/decoder.hpp"
#include "tests/model/plain_gpt2.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/matrices.hpp"
#include "tests/support/tiny_models.hpp"
#include "xdna_gemm/workload.hpp"

namespace finetune::test {
namespace {

using xdna_gemm::Context;
using xdna_gemm::Format;
using xdna_gemm::test::Random;
using xdna_gemm::test::rounding_bound;

const Config tiny_gpt2 = xdna_gemm::test::tiny_model("gpt2");

// A gradient has passed, forwards and back, through 2 x 15 sums of at most 101 terms. Their errors add as a
// random walk, to about sqrt(3030) roundings; this allows four times that.
const double f32_tolerance = rounding_bound(220);

// The same walk, over the 2 x 2 x 9 matrices that are rounded to bf16 on the way, each by at most 2^-8.
constexpr double bf16_tolerance = 4 * 6 * 0x1p-8;

struct Trial {
  explicit Trial(Index sequences, Index context, const Config& config = tiny_gpt2) : weights(config) {
    randomise(weights);
    tokens.resize(sequences * context + 1);
    for (Token& token : tokens) token = static_cast<Token>(random() % tiny_gpt2.vocabulary);
    for (Index i = 0; i < sequences; ++i) batch.add(std::span(tokens).subspan(i * context, context + 1));
  }

  void randomise(const Parameters& parameters) {
    std::normal_distribution<float> normal(0, 0.25);
    for (const NamedTensor& tensor : parameters.tensors()) {
      const float mean = tensor.is_vector && tensor.name.ends_with("weight") ? 1 : 0;
      const MatrixView<float> matrix = tensor.values;
      for (float& value : std::span(matrix.data, matrix.rows * matrix.cols)) value = mean + normal(random);
    }
  }

  void adapt() {
    randomise(adapter.emplace(
        Layout(weights.config(), Lora{3, 5, {"c_fc", "q_proj", "v_proj", "o_proj", "gate_up_proj"}})));
  }

  const Parameters* adapter_or_null() const { return adapter ? &*adapter : nullptr; }

  Model model(Format format, int threads = 2, Keeps keeps = Keeps::everything) const {
    return {weights, Context({.design = {.format = format}, .threads = threads}), adapter_or_null(), keeps};
  }

  std::vector<float> gradients(Model by) const {
    Parameters result((adapter ? *adapter : weights).layout());
    by.backward(batch, result);
    return {result.values().begin(), result.values().end()};
  }

  Batch part(Index begin, Index targets) const {
    Batch some;
    some.add(std::span(tokens).subspan(begin, targets + 1));
    return some;
  }

  Random random{1};
  Parameters weights;
  std::optional<Parameters> adapter;
  std::vector<Token> tokens;
  Batch batch;
};

void for_each_kind_of_model(Index sequences, Index context, const std::function<void(const Trial&)>& check) {
  for (const std::string& config : xdna_gemm::test::tiny_configs()) {
    Trial trial(sequences, context, xdna_gemm::parse_model_config(config));
    INFO(config);
    check(trial);
    trial.adapt();
    check(trial);
  }
}

// Compares each tensor's gradient, along a random direction, with a central difference of the f64 loss.
void check_gradients(Trial& trial, Format format, double tolerance) {
  Parameters gradients(tiny_gpt2);
  std::ranges::fill(gradients.values(), 7.0F);  // must be replaced, not added to
  const double loss = trial.model(format).backward(trial.batch, gradients);
  PlainGpt2 plain(trial.weights);
  CHECK(std::abs(loss - plain.loss(trial.batch)) <= tolerance * loss);

  constexpr double step = 1e-6;
  for (const NamedTensor& tensor : gradients.tensors()) {
    PlainGpt2 above = plain;
    PlainGpt2 below = plain;
    double slope = 0;
    double squares = 0;
    for (Index i = 0; i < tensor.values.rows; ++i) {
      for (Index j = 0; j < tensor.values.cols; ++j) {
        const double sign = trial.random() % 2 == 0 ? 1 : -1;
        above.tensors[tensor.name][i][j] += sign * step;
        below.tensors[tensor.name][i][j] -= sign * step;
        slope += sign * tensor.values(i, j);
        squares += tensor.values(i, j) * tensor.values(i, j);
      }
    }
    const double expected = (above.loss(trial.batch) - below.loss(trial.batch)) / (2 * step);
    CHECK_MESSAGE(std::abs(slope - expected) <= tolerance * std::sqrt(squares), tensor.name);
  }
}

}  // namespace

TEST_CASE("logits match a plain f64 GPT-2") {
  const Trial trial(2, tiny_gpt2.positions);
  Model model = trial.model(Format::f32);
  const MatrixView<const float> logits = model.logits(trial.batch);
  const auto expected =
      PlainGpt2(trial.weights).logits(std::span(trial.batch.inputs).last(tiny_gpt2.positions));
  for (Index t = 0; t < tiny_gpt2.positions; ++t) {
    const double largest = std::abs(std::ranges::max(expected[t], {}, [](double x) { return std::abs(x); }));
    for (Index v = 0; v < tiny_gpt2.vocabulary; ++v) {
      REQUIRE(std::abs(logits(tiny_gpt2.positions + t, v) - expected[t][v]) <= f32_tolerance * largest);
    }
  }
}

TEST_CASE("every gradient in f32 matches a finite difference") {
  Trial one_long(1, tiny_gpt2.positions);
  check_gradients(one_long, Format::f32, f32_tolerance);
  Trial several_short(3, 5);
  check_gradients(several_short, Format::f32, f32_tolerance);
}

TEST_CASE("every gradient in bf16 is near a finite difference") {
  Trial trial(3, 5);
  check_gradients(trial, Format::bf16, bf16_tolerance);
}

TEST_CASE("two half batches accumulate to the whole one's gradient") {
  const Trial trial(2, 9);
  Model model = trial.model(Format::f32);
  Parameters whole(tiny_gpt2);
  Parameters halves(tiny_gpt2);
  model.backward(trial.batch, whole);
  model.backward(trial.part(0, 9), halves, 0.5);
  model.backward(trial.part(9, 9), halves, 0.5, true);
  const float largest = std::ranges::max(whole.values());
  CHECK(std::ranges::equal(whole.values(), halves.values(), [&](float a, float b) {
    return std::abs(a - b) <= rounding_bound(2 * 18) * largest;
  }));
}

TEST_CASE("gradients have the same bits on any number of threads and when blocks are recomputed") {
  for_each_kind_of_model(3, 20, [](const Trial& trial) {
    const std::vector<float> alone = trial.gradients(trial.model(Format::bf16, 1));
    CHECK(alone == trial.gradients(trial.model(Format::bf16, 5)));
    CHECK(alone == trial.gradients(trial.model(Format::bf16, 2, Keeps::block_inputs)));
  });
}

TEST_CASE("a module with a backend of its own is taken out of its stack, with the same gradients") {
  const Trial trial(2, 9, xdna_gemm::test::tiny_model("qwen2"));
  const auto with_keys_in = [&](Format format) {
    Backends backends(Context({.design = {.format = Format::f32}}));
    backends.exceptions.emplace_back("k_proj", Context({.design = {.format = format}}));
    return trial.gradients(Model(trial.weights, backends));
  };
  const std::vector<float> stacked = trial.gradients(trial.model(Format::f32));
  const auto is_near = [&](float a, float b) {
    return std::abs(a - b) <= f32_tolerance * std::ranges::max(stacked);
  };
  CHECK(std::ranges::equal(stacked, with_keys_in(Format::f32), is_near));
  CHECK_FALSE(std::ranges::equal(stacked, with_keys_in(Format::bf16), is_near));
}

TEST_CASE("the decoder's cache gives the bits of a whole forward pass") {
  for_each_kind_of_model(1, tiny_gpt2.positions, [](const Trial& trial) {
    Model model = trial.model(Format::bf16);
    Decoder decoder(trial.weights, Context(), trial.adapter_or_null());
    for (const Index count : {7, 1, 1, 91, 1}) {
      const std::span<const float> logits =
          decoder.feed(std::span(trial.tokens).subspan(decoder.length(), count));
      const MatrixView<const float> expected = model.logits(trial.part(0, decoder.length()));
      CHECK(std::ranges::equal(logits, std::span(&expected(decoder.length() - 1, 0), tiny_gpt2.vocabulary)));
    }
    CHECK_ERROR(decoder.feed(std::span(trial.tokens).first(1)),
                "a context of 102 tokens is past the model's limit of 101");

    const std::span<const Token> start = std::span(trial.tokens).first(6);  // LongRoPE turns it another way
    decoder.rewind_for(start);
    CHECK(decoder.length() == 5);
    CHECK(std::ranges::equal(decoder.feed(start.last(1)),
                             std::span(&model.logits(trial.part(0, 6))(5, 0), tiny_gpt2.vocabulary)));
  });
}

TEST_CASE("a sequence has the logits that it has alone whatever is packed before it") {
  for_each_kind_of_model(1, 12, [](const Trial& trial) {
    Batch packed = trial.part(0, 5);
    packed.add(std::span(trial.tokens).subspan(5));
    Model one = trial.model(Format::f32);
    Model other = trial.model(Format::f32);
    CHECK(xdna_gemm::test::count_differences(one.logits(packed).block(5, 0, 7, tiny_gpt2.vocabulary),
                                             other.logits(trial.part(5, 7))) == 0);
  });
}

TEST_CASE("a batch that does not fit the model is refused") {
  const Trial trial(1, 4);
  Model model = trial.model(Format::f32);
  const auto& [inputs, targets, sequences] = trial.batch;
  const std::vector<Token> foreign{1, 2, 37, 3};
  CHECK_ERROR(model.loss({foreign, targets, sequences}), "token 37 is beyond");
  CHECK_ERROR(model.loss({inputs, foreign, sequences}), "token 37 is beyond");
  CHECK_ERROR(model.loss({inputs, targets, {{0, 3}}}), "4 tokens do not make");
  CHECK_ERROR(model.loss({inputs, std::vector(4, unscored), sequences}), "none to score");
}

TEST_CASE("a NaN in one unused embedding reaches the loss") {
  Trial trial(1, 1);
  trial.batch.inputs[0] = trial.batch.targets[0] = 0;
  trial.weights.token_embedding.wide(20, 3) = std::nanf("");
  CHECK(std::isnan(trial.model(Format::bf16).loss(trial.batch)));
}

TEST_CASE("GPT-2 small has its published number of parameters") {
  CHECK(Parameters::count(xdna_gemm::describe_gpt2({})).total() == 124'439'808 + (50304 - 50257) * 768);
  const Parameters parameters(tiny_gpt2);
  CHECK(std::to_address(parameters.final_norm.bias.end()) == std::to_address(parameters.values().end()));
}

}  // namespace finetune::test
