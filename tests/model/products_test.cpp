// A bundle is built from a manifest, so the trainer must ask for just the products that it lists.
#include <doctest/doctest.h>

#include <map>
#include <mutex>

#include "src/front/engine.hpp"
#include "tests/support/tiny_models.hpp"
#include "train/adapter.hpp"
#include "train/trainer.hpp"
#include "xdna_gemm/manifest.hpp"

namespace finetune::test {
namespace {

namespace detail = xdna_gemm::detail;
using CallsByShape = std::map<std::string, Index>;

// Passes for an NPU's engine, and multiplies on the CPU.
class Recorder final : public detail::Engine {
 public:
  Recorder() : Engine(detail::resolve({.backend = xdna_gemm::Backend::sim})) {}

  void multiply(const detail::Product& product) override {
    const std::scoped_lock lock(mutex_);
    ++calls[to_string(product.shape())];
    cpu_->multiply(product);
  }
  xdna_gemm::Counters counters() const override { return {}; }
  std::size_t scratch_bytes() const override { return 0; }

  CallsByShape calls;

 private:
  std::mutex mutex_;
  std::shared_ptr<Engine> cpu_ = detail::make_engine(detail::resolve({}));
};

CallsByShape recorded_step(const Config& config, const Settings& settings, xdna_gemm::Weights weights) {
  const bool is_frozen = weights == xdna_gemm::Weights::frozen;
  const Dataset text{std::vector<Token>(settings.tokens_per_step() + 1, 1)};
  Batches batches(text, settings, "");
  const Parameters model(config);
  TrainingState state(is_frozen ? new_adapter({config, checked_lora({}, config)}, 0) : Parameters(config));
  const auto recorder = std::make_shared<Recorder>();
  Trainer trainer(state, batches, settings, detail::Engine::as_context(recorder),
                  is_frozen ? &model : nullptr);
  trainer.compute_gradients([] { return true; });
  trainer.update();
  return recorder->calls;
}

CallsByShape listed_step(const Config& config, const Settings& settings, xdna_gemm::Weights weights) {
  const auto manifest =
      make_manifest(problem_requests(training_workload(config, settings.tokens_per_step(), weights)));
  CallsByShape calls;
  for (const xdna_gemm::Problem& problem : manifest.families.at(0).problems) {
    for (const xdna_gemm::ProblemRole& role : problem.roles) calls[to_string(problem.shape)] += role.calls;
  }
  return calls;
}

TEST_CASE("a step on text runs the products that its manifest lists") {
  // One pass, with two unequal slices of logits.
  const Settings settings{.steps = 1, .batch = 1, .context = 259, .repeat_batch = true};
  for (const std::string& text : xdna_gemm::test::tiny_configs()) {
    INFO(text);
    Config config = xdna_gemm::parse_model_config(text);
    config.positions = settings.context;
    for (const auto weights : {xdna_gemm::Weights::trained, xdna_gemm::Weights::frozen})
      CHECK(recorded_step(config, settings, weights) == listed_step(config, settings, weights));
  }
}

TEST_CASE("a step that is split runs those of its halves") {
  const Config config = xdna_gemm::test::tiny_model("llama");
  const Settings half{.steps = 1, .batch = 4, .context = 64, .repeat_batch = true};
  Settings whole = half;
  whole.batch = 8;
  CallsByShape twice = listed_step(config, half, xdna_gemm::Weights::frozen);
  for (auto& [shape, calls] : twice) calls *= 2;
  CHECK(recorded_step(config, whole, xdna_gemm::Weights::frozen) == twice);
}

}  // namespace
}  // namespace finetune::test
