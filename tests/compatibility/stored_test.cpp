// The files that each release wrote still open, whole. The expected figures are that release's own.
#include <doctest/doctest.h>
#include <fmt/format.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <numeric>

#include "tests/support/matrices.hpp"
#include "tests/support/process.hpp"
#include "xdna_gemm/context.hpp"
#include "xdna_gemm/manifest.hpp"
#include "xdna_gemm/safetensors.hpp"
#include "xdna_gemm/xclbin.hpp"

namespace xdna_gemm::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

// A copy of the stored files, where the fine-tuner runs.
struct Stored : ScratchFolder {
  Stored() { fs::copy(STORED_FOLDER, path(), fs::copy_options::recursive); }

  Outcome finetune(const std::string& arguments, int status = 0) const {
    const Outcome outcome = run_process(
        {"/bin/sh", "-c", R"("$0" )" + arguments + " --format f32 --threads 1", XDNA_FINETUNE_PROGRAM},
        path());
    INFO(arguments, "\n", outcome.err);
    REQUIRE(outcome.status == status);
    return outcome;
  }

  std::vector<json> read_log(const std::string& name) const {
    std::ifstream log(*this / name);
    std::vector<json> steps;
    for (std::string line; std::getline(log, line);) steps.push_back(json::parse(line));
    return steps;
  }

  // Another CPU sums in another order. The longest sum is over the vocabulary, of at most 260 tokens.
  static void check_loss(double loss, double released) {
    CHECK(std::abs(loss - released) <= rounding_bound(260) * released);
  }

  void check_resumes(const std::string& run, const std::string& options) const {
    const Outcome outcome =
        finetune(fmt::format("train {} --out {} --resume --steps 5 --log today.jsonl", options, run));
    CHECK(outcome.err.find("Resuming after step 2") != std::string::npos);
    const std::vector<json> today = read_log("today.jsonl");
    const std::vector<json> released = read_log(run + ".jsonl");
    REQUIRE(today.size() == 5);
    for (std::size_t step = 0; step < today.size(); ++step) {
      CAPTURE(step);
      CHECK(today[step].at("lr") == released.at(step).at("lr"));
      check_loss(today[step].at("loss"), released.at(step).at("loss"));
    }
  }

  double evaluate(const std::string& options) const {
    return json::parse(finetune("eval --json " + options).out).at("loss");
  }
};

const std::string on_text =
    "--model gpt2 --data text.txt --batch 1 --context 8 --validation-tokens 16 --lr 0.01";

TEST_CASE_FIXTURE(Stored, "a checkpoint of version 1 resumes with its release's losses") {
  check_resumes("0.1/full", on_text);
}

TEST_CASE_FIXTURE(Stored, "a checkpoint of version 2 resumes with its release's losses") {
  check_resumes("0.2/full", on_text + " --warmup 4 --clip 1");
}

TEST_CASE_FIXTURE(Stored, "a LoRA checkpoint of version 2 resumes with its release's defaults and losses") {
  check_resumes("0.2/lora", "--model llama --data chats.jsonl --lora-rank 2 --lora-alpha 256");
}

TEST_CASE_FIXTURE(Stored, "a checkpoint of version 2 is refused if its model's epsilon or theta changed") {
  const json config = json::parse(std::ifstream(*this / "llama/config.json"));
  for (const json& change : {json{{"rms_norm_eps", 1e-5}}, json{{"rope_theta", 1000}}}) {
    json changed = config;
    changed.update(change);
    std::ofstream(*this / "llama/config.json") << changed;
    const Outcome outcome = finetune(
        "train --model llama --data chats.jsonl --lora-rank 2 --lora-alpha 256 --out 0.2/lora --resume "
        "--steps 3",
        2);
    CHECK(outcome.err.find("--model was") != std::string::npos);
  }
}

// Its release trained on the four answers that are marked as bad.
TEST_CASE_FIXTURE(Stored,
                  "a checkpoint of misread data goes on, when told to, with its weights and moments") {
  const auto resume = [&](const char* options, int status = 0) {
    const std::string command =
        "train --model llama --data labelled.jsonl --out 0.2/misread --resume "
        "--keep-best --validate-every 1 --validation-tokens 16 ";
    return finetune(command + options, status);
  };
  CHECK(resume("--steps 2", 2).err.find("add --allow-new-data") != std::string::npos);
  CHECK(resume("--steps 2 --allow-new-data --seed 1", 2).err.find("--seed was 0") != std::string::npos);
  CHECK(resume("--steps 2 --allow-new-data").err.find("Going on with new data") != std::string::npos);

  const SafetensorsReader released(fs::path(STORED_FOLDER) / "0.2/misread/training.checkpoint");
  const SafetensorsReader today(*this / "0.2/misread/training.checkpoint");
  CHECK(today.metadata().at("--data").starts_with("8 examples"));
  for (const TensorInfo& tensor : released.tensors()) {
    CAPTURE(tensor.name);
    std::vector<float> before(std::reduce(tensor.shape.begin(), tensor.shape.end(), 1L, std::multiplies()));
    std::vector<float> after(before.size());
    released.read(tensor.name, before);
    today.read(tensor.name, after);
    if (tensor.name == "validation")
      CHECK(std::ranges::count(after, -1) == 2);  // only step 2 has a loss on the new data
    else
      CHECK(after == before);
  }
  CHECK(resume("--steps 5").err.find("Resuming after step 2") != std::string::npos);
}

TEST_CASE_FIXTURE(Stored, "saved models and an adapter have the losses that their releases measured") {
  check_loss(evaluate("--model 0.1/full --data text.txt --context 8"), 5.836869);
  check_loss(evaluate("--model 0.2/full --data text.txt --context 8"), 5.904950);
  check_loss(evaluate("--model llama --adapter 0.2/lora --data chats.jsonl"), 5.744509);
}

TEST_CASE_FIXTURE(Stored, "manifests and a bundle of each version keep every field and run") {
  for (const char* name : {"0.1/manifest.json", "0.1/bundle/manifest.json", "0.3/manifest.json"}) {
    CAPTURE(name);
    const fs::path stored = *this / name;
    const fs::path rewritten = stored.parent_path() / "rewritten.json";
    write_manifest(rewritten, read_manifest(stored));
    json migrated = json::parse(std::ifstream(stored));
    migrated["version"] = 2;
    migrated["families"][0]["design"].emplace("dataflow", "plain");
    CHECK(json::parse(std::ifstream(rewritten)) == migrated);

    const Context npu({.backend = Backend::sim, .manifest = stored});
    Random random(1);
    for (const Shape shape : {Shape{40, 64, 30}, Shape{100, 32, 16}}) {
      const Matrix<float> a = small_integers(random, shape.m, shape.k);
      const Matrix<float> b = small_integers(random, shape.k, shape.n);
      Matrix<float> c(shape.m, shape.n);
      npu.gemm(a, b, c);
      const ReferenceProduct expected = reference_product(a, b);
      CHECK(std::ranges::equal(c.values(), expected.sum.values()));
    }
  }
}

TEST_CASE_FIXTURE(Stored, "a bundle of version 1 still names its files") {
  const Manifest bundle = read_manifest(*this / "0.1/bundle");
  const Family& family = bundle.families.at(0);
  REQUIRE(family.xclbin);
  CHECK(hash_artefact(bundle.path_of(*family.xclbin)) == *family.xclbin);
  CHECK(read_xclbin(bundle.path_of(*family.xclbin)).why_not_gemm.empty());
  REQUIRE(family.builds.size() == 2);
  for (const BuiltLaunch& built : family.builds)
    CHECK(hash_artefact(bundle.path_of(built.stream)) == built.stream);
}

}  // namespace
}  // namespace xdna_gemm::test
