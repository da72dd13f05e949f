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
  const std::vector<Index> passes = text_passes(config, settings.batch, settings.context, weights, {});
  const auto manifest = make_manifest(problem_requests(training_workload(config, passes, weights)));
  CallsByShape calls;
  for (const xdna_gemm::Problem& problem : manifest.families.at(0).problems) {
    for (const xdna_gemm::ProblemRole& role : problem.roles) calls[to_string(problem.shape)] += role.calls;
  }
  return calls;
}

TEST_CASE("a step on text runs the products that its manifest lists") {
  for (const std::string& text : xdna_gemm::test::tiny_configs()) {
    INFO(text);
    const Config config = xdna_gemm::parse_model_config(text);
    // One pass with two unequal slices of logits; and under LoRA, two passes.
    for (const Settings& settings :
         {Settings{.steps = 1, .batch = 7, .context = 37, .repeat_batch = true},
          Settings{.steps = 1, .batch = 32, .context = 16, .repeat_batch = true}}) {
      for (const auto weights : {xdna_gemm::Weights::trained, xdna_gemm::Weights::frozen})
        CHECK(recorded_step(config, settings, weights) == listed_step(config, settings, weights));
    }
  }
}

TEST_CASE("a batch is cut in two where that pads no more, and each part is worth a pass") {
  using enum xdna_gemm::Weights;
  const Config config = xdna_gemm::describe_gpt2({});
  CHECK(text_passes(config, 2, 256, frozen, {}) == std::vector<Index>{256, 256});
  CHECK(text_passes(config, 12, 64, frozen, {}) == std::vector<Index>{512, 256});
  CHECK(text_passes(config, 4, 64, frozen, {}) == std::vector<Index>{256});
  CHECK(text_passes(config, 2, 256, trained, {}) == std::vector<Index>{512});
}

}  // namespace
}  // namespace finetune::test
