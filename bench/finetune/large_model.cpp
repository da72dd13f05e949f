// The memory of a LoRA step at 1 x 512 on a random model of Qwen3-4B's size, with a simulated npu2 in bfp16.
// It writes an 8 GB file to the temporary folder, and needs 14 GB of memory.

#include <fstream>
#include <numeric>
#include <random>

#include "bench/race.hpp"
#include "bench/timed_npu.hpp"
#include "train/adapter.hpp"
#include "train/model_folder.hpp"
#include "train/npu_copies.hpp"
#include "train/trainer.hpp"

namespace xdna_gemm::bench {
namespace {

constexpr const char* qwen3_4b = R"({
    "model_type": "qwen3", "num_hidden_layers": 36, "num_attention_heads": 32, "num_key_value_heads": 8,
    "head_dim": 128, "hidden_size": 2560, "intermediate_size": 9728, "vocab_size": 151936,
    "tie_word_embeddings": true})";

// In the order of their names, as Transformers saves them.
std::vector<TensorInfo> tensors_of(const finetune::Config& config) {
  std::vector<TensorInfo> tensors;
  const auto list = [&](std::span<const finetune::NamedTensor> some) {
    for (const auto& [name, values, is_vector, padding] : some)
      tensors.push_back(
          {name, is_vector ? std::vector{values.cols} : std::vector{values.rows, values.cols}, "BF16"});
  };
  const finetune::Parameters vectors({config, finetune::Packing{.blocks = true, .tables = true}},
                                     [&](const finetune::Linear& /*layer*/, auto matrices) {
                                       list(matrices);
                                       return nullptr;
                                     });
  list(vectors.tensors());
  std::ranges::sort(tensors, {}, &TensorInfo::name);
  return tensors;
}

class RandomModelFolder {
 public:
  RandomModelFolder() {
    std::filesystem::create_directory(path);
    write_file(path / finetune::config_name, qwen3_4b);
  }
  ~RandomModelFolder() { std::filesystem::remove_all(path); }
  RandomModelFolder(const RandomModelFolder&) = delete;
  RandomModelFolder& operator=(const RandomModelFolder&) = delete;

  void write_weights(const finetune::Config& config) const {
    std::vector<Bf16> values(config.vocabulary * config.channels);
    std::minstd_rand random;
    std::ranges::generate(values, [&] { return to_bf16(static_cast<float>(random()) * 0x1p-35F - 0x1p-5F); });
    const std::vector<TensorInfo> tensors = tensors_of(config);
    SafetensorsWriter file(path / finetune::weights_name, tensors);
    for (const TensorInfo& tensor : tensors)
      file.write_bf16(tensor.name, std::span(values).first(tensor.element_count()));
    file.commit();
  }

  const std::filesystem::path path =
      std::filesystem::temp_directory_path() / fmt::format("xdna-gemm-bench-{}", getpid());
};

// A field of /proc/self/status.
double status_gb(std::string_view field) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != field) {
  }
  double kib = 0;
  status >> kib;
  return kib * 1024 / 1e9;
}

void large_model(benchmark::State& state, int threads) {
  const RandomModelFolder folder;
  const finetune::Config config = finetune::read_config(folder.path);
  folder.write_weights(config);
  const Design design = fast_design(npu2, Format::bfp16);
  const double speed = 1;
  const Context npu = detail::Engine::as_context(timed_npu(
      detail::resolve(
          {.design = design, .threads = threads, .cache_bytes = finetune::cache_bytes_for(config, design)}),
      speed));

  std::optional<finetune::Parameters> frozen;
  const double loading = seconds_of([&] { frozen = finetune::load_frozen_weights(folder.path, npu); });
  finetune::TrainingState adapter(
      finetune::new_adapter({config, finetune::checked_lora({.rank = 8}, config)}, 0));
  while (state.KeepRunning()) {
    for (const bool recompute : {true, false}) {
      const finetune::Settings run{
          .steps = 1, .batch = 1, .context = 512, .repeat_batch = true, .recompute = recompute};
      finetune::Dataset data{std::vector<finetune::Token>(run.tokens_per_step() + 1)};
      std::iota(data.tokens.begin(), data.tokens.end(), 0);
      finetune::Batches batches(data, run, "");
      finetune::Trainer trainer(adapter, batches, run, npu, &*frozen);
      const auto figure = [&](const char* column) -> auto& {
        return state.counters[fmt::format("{}: {}", recompute ? "--recompute" : "plain", column)];
      };
      // No memory is given back during a step, so its end is its peak.
      trainer.compute_gradients([] { return true; });
      trainer.update();
      figure("GB") = status_gb("RssAnon:") + status_gb("RssShmem:");
      figure("GB in the NPU's copies") = static_cast<double>(npu.cached_bytes()) / 1e9;
      figure("GB mapped") = status_gb("RssFile:");
      figure("GB estimated") =
          (finetune::frozen_bytes(folder.path, npu) +
           finetune::npu_copy_bytes(config, npu, finetune::Directions::both) +
           finetune::npu_buffer_bytes(config, npu) +
           finetune::Trainer::memory_bytes(adapter.weights.layout(), run, batches, {}, npu)) /
          1e9;
      figure("seconds to load") = loading;
    }
  }
}

const bool large_model_added = add_benchmark("large_model", 1, large_model);

}  // namespace
}  // namespace xdna_gemm::bench
