// Frozen weights that are mapped from the model's file, and what happens if that file changes.
#include <fstream>

#include "fingerprint.hpp"
#include "model/decoder.hpp"
#include "model/model.hpp"
#include "run/train_plan.hpp"
#include "support/cgroup.hpp"
#include "tests/finetune/workshop.hpp"
#include "tests/support/errors.hpp"
#include "train/adapter.hpp"
#include "train/npu_copies.hpp"

namespace finetune {
namespace {

// Its matrices have several pages each.
struct MappedWorkshop : ChatWorkshop {
  MappedWorkshop() {
    write_llama_config(R"("hidden_size": 128, "intermediate_size": 96, "attention_bias": true)");
    write_weights(xdna_gemm::ElementType::bf16);
    batch.add(std::vector<Token>{1, 2, 3, 4});
  }

  const std::filesystem::path file = folder / "model/model.safetensors";
  const xdna_gemm::Context cpu{{.threads = 1}};
  Batch batch;
};

TEST_CASE("a frozen matrix has its sources' bytes wherever they lie") {
  const xdna_gemm::test::ScratchFolder folder;
  const Index page = getpagesize();
  Random random(1);
  std::string bytes(16 * page, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random.next());
  const xdna_gemm::InputFile file(folder.file("bytes", bytes));
  const auto check = [&](std::vector<FrozenMatrix::Source> sources, Index mapped_pages) {
    std::string expected(8 * page, '\0');
    for (const auto& [part, from, offset] : sources)
      expected.replace(part.begin, part.size(), bytes, offset, part.size());
    const FrozenMatrix matrix(8, page / 2, sources);
    CHECK((std::string_view(reinterpret_cast<const char*>(matrix.view().data), expected.size()) == expected));
    CHECK(FrozenMatrix::mapped_bytes(sources) == mapped_pages * page);
  };
  check({{{0, 8 * page}, &file, 8 * page}}, 8);
  check({{{0, 7 * page}, &file, 24}}, 6);
  check({{{0, 7 * page}, &file, 25}}, 0);  // no bf16 may lie at an odd address
  check({{{0, 10}, &file, 24}}, 0);
  // Out of order, and the second is out of step with the others.
  check({{{0, 3 * page}, &file, 9 * page + 40},
         {{3 * page, 6 * page}, &file, 8},
         {{6 * page, 8 * page}, &file, 4 * page + 40}},
        3);
}

TEST_CASE("a fingerprint does not depend on how its bytes are cut") {
  const std::string text = "The lamp was lit at dusk, and put out at dawn.";
  Fingerprint singly;
  for (const char& letter : text) singly.add(std::as_bytes(std::span(&letter, 1)));
  const auto bytes = std::as_bytes(std::span(text));
  CHECK(Fingerprint().add(bytes.first(3)).add(bytes.subspan(3)).text() == singly.text());
}

TEST_CASE_FIXTURE(MappedWorkshop,
                  "mapped weights give the loss of those that are read, even once the file is replaced") {
  const double expected = Model(load_weights(folder / "model"), cpu).loss(batch);
  const Parameters weights = load_frozen_weights(folder / "model", cpu);
  REQUIRE(weights.mapped_files.size() == 1);
  write_weights(xdna_gemm::ElementType::f32);
  CHECK(Model(weights, cpu).loss(batch) == expected);
}

TEST_CASE_FIXTURE(MappedWorkshop, "no pass gives a result once the mapped file has been written") {
  std::filesystem::last_write_time(file, std::filesystem::last_write_time(file) - std::chrono::hours(1));
  const Parameters weights = load_frozen_weights(folder / "model", cpu);
  std::fstream(file).seekp(-9000, std::ios::end).put('x');
  const Parameters adapter({weights.config(), checked_lora({.rank = 2}, weights.config())});
  Parameters gradients(adapter.layout());
  Model model(weights, cpu, &adapter);
  CHECK_ERROR(model.loss(batch), "model.safetensors was changed");
  CHECK_ERROR(model.backward(batch, gradients), "was changed");
  CHECK_ERROR(Decoder(weights, cpu).feed(batch.inputs), "was changed");
}

TEST_CASE_FIXTURE(MappedWorkshop, "a run whose model is cut short ends with an error and saves nothing") {
  check_refused(tune + R"(--lora-rank 2 --steps 1000000 --log log --out out &
                          while [ ! -s log ] && kill -0 $!; do sleep 0.01; done
                          : > model/model.safetensors; wait $!)",
                "while its weights were in use");
  CHECK(!std::filesystem::exists(folder / "out/adapter_model.safetensors"));
}

TEST_CASE_FIXTURE(MappedWorkshop, "a run whose model is only touched loses no step") {
  const std::string lora = tune + "--lora-rank 2 ";
  check_refused(lora + R"(--steps 1000000 --log log --out out &
                           while [ ! -s log ] && kill -0 $!; do sleep 0.01; done
                           touch -d yesterday model/model.safetensors; wait $!)",
                "--resume");
  const long steps = std::stol(succeed("wc -l < log"));
  const std::string one_more = fmt::format("--steps {} ", steps + 1);
  CHECK(holds(succeed(lora + one_more + "--out out --resume 2>&1"), fmt::format("after step {}\n", steps)));
  succeed(lora + one_more + "--out whole");
  CHECK((read("out/adapter_model.safetensors") == read("whole/adapter_model.safetensors")));
}

TEST_CASE_FIXTURE(MappedWorkshop, "the estimate of an NPU's copies is what a step makes") {
  for (const xdna_gemm::Design& design :
       {xdna_gemm::Design{.tile = {16, 8, 16}, .columns = 1},
        xdna_gemm::fast_design(xdna_gemm::npu2, xdna_gemm::Format::bfp16)}) {
    const xdna_gemm::Context sim({.backend = xdna_gemm::Backend::sim, .design = design, .threads = 1});
    write_llama_config(R"("hidden_size": 128, "intermediate_size": 96, "num_hidden_layers": 1)");
    write_weights(xdna_gemm::ElementType::bf16);
    const Parameters weights = load_frozen_weights(folder / "model", sim);
    const Parameters adapter({weights.config(), checked_lora({.rank = 2}, weights.config())});
    Parameters gradients(adapter.layout());
    Model model(weights, sim, &adapter);
    model.keep_weights();
    model.backward(batch, gradients);
    CHECK(npu_copy_bytes(weights.config(), sim, Directions::both) == sim.cached_bytes());
    CHECK(frozen_bytes(folder / "model", sim) < frozen_bytes(folder / "model", cpu) / 2);
  }
}

TEST_CASE_FIXTURE(ChatWorkshop, "a run recomputes only if it would otherwise fill most of the memory") {
  const auto recomputes = [&](double activations_over_memory) {
    // The gate and up of 20 layers, for 256 tokens.
    const auto width = static_cast<Index>(activations_over_memory * xdna_gemm::memory_limit_bytes() /
                                          (20 * 256 * 2 * sizeof(float)));
    write_llama_config(fmt::format(
        R"("num_hidden_layers": 20, "hidden_size": 4, "head_dim": 2, "intermediate_size": {})", width));
    TrainCommand command{
        .model = folder / "model", .settings = {.batch = 16, .validation_tokens = 0}, .steps = 1};
    command.data.path = folder / "data.txt";
    command.data.context = 16;
    return TrainPlan(command).settings.recompute;
  };
  CHECK(!recomputes(0.3));
  CHECK(recomputes(0.75));
  CHECK(recomputes(1.2));
}

TEST_CASE("the cache of a model that takes much of the memory has room for its copies") {
  const xdna_gemm::Design design;
  const auto with_share = [&](double of_memory) {
    // Its head's two copies in bf16 take that share.
    const auto words = static_cast<Index>(of_memory * xdna_gemm::memory_limit_bytes() / 4 / 65536);
    return cache_bytes_for(xdna_gemm::parse_model_config(fmt::format(
                               R"({{"model_type": "llama", "num_hidden_layers": 1, "num_attention_heads": 1,
        "head_dim": 64, "hidden_size": 65536, "intermediate_size": 64, "vocab_size": {}}})",
                               words)),
                           design);
  };
  CHECK(!with_share(0.1));
  CHECK(with_share(0.5).value_or(0) >= xdna_gemm::memory_limit_bytes() / 2);
  CHECK(with_share(2).value_or(0) < xdna_gemm::memory_limit_bytes());
}

}  // namespace
}  // namespace finetune
