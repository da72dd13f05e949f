// The real programs, on the stand-in machine.
#include <doctest/doctest.h>

#include <chrono>
#include <nlohmann/json.hpp>
#include <sstream>
#include <utility>

#include "tests/finetune/workshop.hpp"
#include "tests/xrt/machine.hpp"

namespace xdna_gemm::test {
namespace {

using finetune::holds;
using Json = nlohmann::json;

// The findings of the checks that failed, by name.
Json failed_checks(const Bundle& bundle) {
  const Outcome outcome =
      run_on_machine(XDNA_GEMM_PROGRAM, {"doctor", "--json", "--manifest", bundle.path()});
  INFO(outcome.err);
  const Json report = Json::parse(outcome.out);
  Json failed = Json::object();
  for (const Json& check : report.at("checks")) {
    if (check.at("passed") == false) failed[check.at("check").get<std::string>()] = check.at("finding");
  }
  CHECK(outcome.status == (failed.empty() ? 0 : 1));
  return failed;
}

Outcome validate(const Bundle& bundle, const std::string& backend, const std::string& warm_up = "0") {
  return run_on_machine(XDNA_GEMM_PROGRAM, {"validate", "70x40x90", "64x16x64", "--json", "--warm-up",
                                            warm_up, "--backend", backend, "--manifest", bundle.path()});
}

TEST_CASE("doctor passes a sound machine and names each thing that is wrong") {
  const Machine machine;
  const Bundle bundle(manifest_for({{64, 16, 64}}));
  CHECK(failed_checks(bundle).empty());
  CHECK(machine->runs > 0);

  machine->memlock_bytes = 8 << 20;
  CHECK(holds(failed_checks(bundle).value("memlock", ""), "unlimited"));
  machine->memlock_bytes = RLIM_INFINITY;

  const Bundle stale(manifest_for({{64, 16, 64}}), {.rearms_barrier = false});
  CHECK(holds(failed_checks(stale).value("known_answers", ""), "stale parameters"));

  machine->free_contexts = 0;
  CHECK(holds(failed_checks(bundle).value("known_answers", ""), "close other programs"));
}

TEST_CASE("doctor tells firmware that did not start from an IOMMU that is off") {
  const Machine machine;
  const Bundle bundle(manifest_for({{64, 16, 64}}));
  const char* check = "firmware";
  const char* cause = "Incompatible firmware protocol";
  SUBCASE("firmware") { machine.fail_to_start_firmware(); }
  SUBCASE("IOMMU") {
    machine.switch_iommu_off();
    check = "iommu";
    cause = "amd_iommu=off";
  }
  const Json failed = failed_checks(bundle);
  CHECK(failed.size() == 2);
  CHECK(holds(failed.value(check, ""), cause));
  CHECK(holds(failed.value("device", ""), cause));
}

TEST_CASE("validate warms the NPU before it times a size") {
  const Machine machine;
  const Bundle bundle(manifest_for({{64, 16, 64}}));
  validate(bundle, "xrt");
  const Index cold_runs = machine->runs;
  const Json sizes = Json::parse(validate(bundle, "xrt", "0.01").out).at("sizes");
  const Index warm_up_runs =
      sizes[0].at("warm_up_runs").get<Index>() + sizes[1].at("warm_up_runs").get<Index>();
  CHECK(warm_up_runs >= 2);
  CHECK(machine->runs == 2 * cold_runs + warm_up_runs);
}

TEST_CASE("with no device xrt refuses and auto says why it takes the CPU") {
  const Machine machine;
  machine.remove_device();
  const Bundle bundle(manifest_for({{64, 16, 64}}));
  const Json failed = failed_checks(bundle);
  CHECK(failed.size() == 2);
  CHECK(holds(failed.value("driver", ""), "amdxdna"));
  CHECK(holds(failed.value("device", ""), "No such device"));

  const Outcome refused = validate(bundle, "xrt");
  CHECK(refused.status == 2);
  CHECK(refused.out.empty());
  CHECK(holds(refused.err, "amdxdna"));

  const Outcome fallen_back = validate(bundle, "auto");
  CHECK(fallen_back.status == 0);
  CHECK(holds(fallen_back.err, "auto chose cpu: cannot open an NPU"));
  CHECK(Json::parse(fallen_back.out).at("subject").at("backend") == "cpu");
}

TEST_CASE("validate writes a report of the NPU and fails when the NPU does") {
  const Machine machine(npu2);
  const Bundle bundle(manifest_for({{64, 16, 64}}, {small_design(npu2)}));
  const Outcome outcome = validate(bundle, "xrt");
  REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
  const Json report = Json::parse(outcome.out);
  CHECK(report.at("passed") == true);
  CHECK(report.at("subject").at("backend") == "xrt");
  CHECK(report.at("subject").at("device") == "npu2");
  CHECK(holds(report.at("subject").value("backend_reason", ""), "RyzenAI-npu4"));
  CHECK(report.at("sizes").size() == 2);
  CHECK(report.at("machine").at("firmware") == "1.5.2.380");
  CHECK(holds(report.at("machine").value("kernel", ""), "Linux "));

  const Index runs_in_all = machine->runs;
  machine.fail_after(runs_in_all - 1, stand_in::Failure::error_state, 1000);
  const Outcome failed = validate(bundle, "xrt");
  CHECK(failed.status == 1);
  CHECK(holds(failed.err, "error state"));
}

TEST_CASE("a command that never ends gives an error and no abort") {
  const Machine machine;
  const Bundle bundle(manifest_for({{64, 16, 64}}));
  machine.fail_after(0, stand_in::Failure::never_finishes, 1000);
  const Outcome outcome = validate(bundle, "xrt");
  CHECK(outcome.status == 1);
  CHECK(holds(outcome.err, "timed out"));
  // Its context and buffers had to stay until the process ended.
  CHECK(std::exchange(machine->contexts_open, 0) == 1);
  CHECK(std::exchange(machine->buffer_bytes, 0) > 0);
}

constexpr int tuning_steps = 4;

// Into a folder that is named after the backend.
std::vector<double> tune_on(const std::string& backend, const finetune::Workshop& shop, const Bundle& bundle,
                            std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(),
                   {"train", "--model=model", "--batch=2", "--lr=0.01",
                    fmt::format("--steps={}", tuning_steps), "--backend=" + backend, "--manifest",
                    bundle.path(), "--log=log", "--overwrite", "--npu-share=1", "--out=" + backend});
  const Outcome outcome = run_on_machine(XDNA_FINETUNE_PROGRAM, arguments, shop.folder.path());
  REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
  std::vector<double> losses;
  std::istringstream log(shop.read("log"));
  for (std::string line; std::getline(log, line);) losses.push_back(Json::parse(line).at("loss"));
  REQUIRE(losses.size() == tuning_steps);
  return losses;
}

TEST_CASE("a small model fine-tunes to the losses and weights of exact") {
  for (const Device& device : devices()) {
    const Machine machine(device);
    const finetune::Workshop shop;
    const Bundle bundle(manifest_for({{16, 20, 60}}, {small_design(device)}));
    const std::vector<std::string> data{"--data=data.txt", "--context=8"};
    const std::vector<double> expected = tune_on("exact", shop, bundle, data);
    CHECK(machine->runs == 0);
    CHECK(tune_on("xrt", shop, bundle, data) == expected);
    CHECK((shop.read("xrt/model.safetensors") == shop.read("exact/model.safetensors")));
    CHECK(machine->runs >=
          tuning_steps * 3 * (2 * 4 + 1));  // three passes of two layers' four products and the logits
    CHECK(machine->contexts_made == 1);
  }
}

TEST_CASE("the fine-tuner shares a real NPU with the CPU unless a checkpoint did not") {
  const Machine machine;
  const finetune::Workshop shop;
  const Bundle bundle(manifest_for({{16, 20, 60}}));
  const auto shares = [&](const std::string& out, std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {"train", "--model=model", "--data=data.txt", "--context=8",
                                         "--resume", "--json", "--manifest", bundle.path(), "--out", out});
    const Outcome outcome = run_on_machine(XDNA_FINETUNE_PROGRAM, arguments, shop.folder.path());
    REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
    return Json::parse(outcome.out).contains("npu_columns");
  };
  CHECK(shares("shared", {"--steps=1", "--backend=xrt"}));
  CHECK(shares("shared", {"--steps=2"}));
  CHECK(!shares("alone", {"--steps=1", "--backend=sim"}));
  CHECK(!shares("alone", {"--steps=2"}));
}

TEST_CASE("an automatic share measures the NPU only once its clock has had time to rise") {
  const Machine machine;
  const Bundle bundle(manifest_for({{256, 768, 1536}}, {Design{}}));
  const Context npu({.backend = Backend::xrt, .manifest = bundle.path(), .npu_share = automatic_share});
  const Matrix<float> a(256, 256);
  Matrix<float> c(256, 256);
  const auto start = std::chrono::steady_clock::now();
  npu.gemm(a, a, c);
  CHECK(std::chrono::steady_clock::now() - start > std::chrono::milliseconds(3500));  // no load can fail this
  CHECK(npu.share_choices().size() == 1);
}

TEST_CASE("a Llama's adapter learns chats with the losses of exact") {
  const Machine machine;
  const finetune::ChatWorkshop shop;
  const Bundle bundle(manifest_for({{64, 24, 64}}));
  const std::vector<std::string> lora{"--data=chats.jsonl", "--lora-rank=2"};
  CHECK(tune_on("xrt", shop, bundle, lora) == tune_on("exact", shop, bundle, lora));
  CHECK((shop.read("xrt/adapter_model.safetensors") == shop.read("exact/adapter_model.safetensors")));
  CHECK(machine->runs >= tuning_steps * 2 * (2 * 4 + 1));
}

#ifdef FULL_SIZES  // the least product of the fused design is 256x128x256
TEST_CASE("an adapter learns on the fused design with the losses of exact") {
  const Machine machine(npu2);
  const finetune::ChatWorkshop shop;
  const Bundle bundle(manifest_for({{64, 24, 64}}, {fused_design}));
  const std::vector<std::string> lora{"--data=chats.jsonl", "--lora-rank=2"};
  const std::vector<double> expected = tune_on("exact", shop, bundle, lora);
  CHECK(machine->runs == 0);
  CHECK(tune_on("xrt", shop, bundle, lora) == expected);
  CHECK((shop.read("xrt/adapter_model.safetensors") == shop.read("exact/adapter_model.safetensors")));
  CHECK(machine->runs >= tuning_steps * 2 * (2 * 4 + 1));
  CHECK(machine->contexts_made == 1);
}
#endif

}  // namespace
}  // namespace xdna_gemm::test
