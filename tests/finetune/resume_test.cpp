#include <algorithm>
#include <csignal>
#include <thread>

#include "tests/finetune/workshop.hpp"
#include "train/checkpoint.hpp"

namespace finetune {
namespace {

namespace fs = std::filesystem;

const std::string train_fully = train + "--lr 0.01 --warmup 3 --clip 0.5 --accumulate 2 --seed 7 ";

// Sends a signal once the log has so many lines, and exits as the program does.
std::string signalled(const std::string& command, const char* signal, int lines) {
  return fmt::format(R"sh(: > out.log; {} --steps 1000000 --out out --log out.log &
                          while kill -0 $! && [ "$(wc -l < out.log)" -lt {} ]; do :; done; kill -{} $!; wait $!)sh",
                     command, lines, signal);
}

Index saved_steps(const Workshop& shop) {
  return Checkpoint(shop.folder / "out/training.checkpoint").steps_done();
}

void check_resume_matches_unbroken_run(const Workshop& shop) {
  const Index steps = saved_steps(shop) + 12;  // more than an epoch
  shop.succeed(fmt::format("{} --steps {} --out out --log out.log --resume", train_fully, steps));
  shop.succeed(fmt::format("{} --steps {} --out whole --log whole.log --overwrite --save-every 999",
                           train_fully, steps));
  CHECK((shop.read("out/model.safetensors") == shop.read("whole/model.safetensors")));
  CHECK(shop.succeed("cut -d, -f1-3 out.log") == shop.succeed("cut -d, -f1-3 whole.log"));
  CHECK(std::stol(shop.succeed("wc -l < out.log")) == steps);
  CHECK(shop.succeed("ls -A out") == shop.succeed("ls -A whole"));
}

// Whether it is writing a file whose header has this key. Such a file has no name yet, or a temporary one.
bool is_writing(const xdna_gemm::test::Process& process, std::string_view key) {
  const fs::directory_iterator open_files(fmt::format("/proc/{}/fd", process.id()));
  return std::ranges::any_of(open_files, [&](const fs::path& file) {
    const std::string name = fs::read_symlink(file);
    return holds(name, "/out/") && (name.ends_with("(deleted)") || name.ends_with(".tmp")) &&
           holds(xdna_gemm::read_file(file, 1 << 26), key);
  });
}

// Lets the process run in short, random spells, and kills it after the first that leaves `is_time` true.
void kill_when(xdna_gemm::test::Process& process, Random& random, const std::function<bool()>& is_time) {
  do {
    process.signal(SIGCONT);
    std::this_thread::sleep_for(std::chrono::microseconds(random.below(1000)));
  } while (process.pause() && !is_time());
  process.signal(SIGKILL);
  const Outcome outcome = process.wait();
  INFO(outcome.err);
  REQUIRE(outcome.status == 128 + SIGKILL);
}

TEST_CASE_FIXTURE(Workshop, "Ctrl-C and SIGTERM save and a resume gives the same bits") {
  for (const auto& [signal, status] : {std::pair("INT", 130), std::pair("TERM", 143)}) {
    succeed("rm -rf out");
    check_refused(signalled(train_fully, signal, 3), "--resume", status);
    CHECK(saved_steps(*this) == std::stol(succeed("wc -l < out.log")));
    check_refused(train + "--steps 1 --out out", "add --resume");
    check_resume_matches_unbroken_run(*this);
  }
}

TEST_CASE_FIXTURE(Workshop, "a run that is killed 20 times ends with the bits of an unbroken one") {
  const std::string command =
      "exec " + train_fully + "--steps 2000 --save-every 1 --out out --log out.log --resume";
  // Some kills land inside a checkpoint's write, some inside the model's, and the rest anywhere.
  const std::string_view files[] = {"xdna_finetune_checkpoint", "xdna_finetune_model", ""};
  Random random(20);
  Index saved = 0;
  for (int kill = 0; kill < 20; ++kill) {
    const std::string_view file = files[kill % 3];
    // With no step to wait for, the kill comes while the run starts.
    const Index steps = random.below(3) + (file.empty() ? 0 : 1);
    const Index lines = steps == 0 ? 0 : saved + steps;
    folder.file("out.log", "");
    xdna_gemm::test::Process process({"/bin/sh", "-c", command, XDNA_FINETUNE_PROGRAM}, folder.path());
    kill_when(process, random, [&] {
      return std::ranges::count(read("out.log"), '\n') >= lines &&
             (file.empty() || is_writing(process, file));
    });
    if (!fs::exists(folder / "out/training.checkpoint")) continue;
    REQUIRE(saved_steps(*this) >= saved);
    saved = saved_steps(*this);
    if (fs::exists(folder / "out/model.safetensors"))
      xdna_gemm::SafetensorsReader(folder / "out/model.safetensors");
  }
  CHECK(saved >= 7);  // each kill inside the model's write follows a new checkpoint
  check_resume_matches_unbroken_run(*this);
}

TEST_CASE_FIXTURE(Workshop, "a full disk leaves the last checkpoint and model") {
  succeed(train_fully + "--steps 2 --save-every 2 --out out");
  const std::string before = succeed("ls -A out; cksum out/*");
  check_refused("ulimit -f 64; " + train_fully + "--steps 4 --out out --log out.log --resume",
                "cannot write");
  CHECK(succeed("ls -A out; cksum out/*") == before);
  check_resume_matches_unbroken_run(*this);
}

TEST_CASE_FIXTURE(Workshop, "only a finished model or --overwrite replaces a finished model") {
  succeed(train_fully + "--steps 2 --save-every 2 --out out");
  const std::string sums = "cksum out/model.safetensors out/loss.svg";
  const std::string finished = succeed(sums);
  check_refused(signalled(train_fully + "--save-every 1 --resume", "INT", 5), "stays in place", 130);
  CHECK(succeed(sums) == finished);
  check_resume_matches_unbroken_run(*this);

  const std::string resumed = succeed(sums);
  check_refused(signalled(train_fully + "--overwrite", "INT", 1), "--resume", 130);
  CHECK(succeed(sums) != resumed);
}

TEST_CASE_FIXTURE(Workshop, "a resume of a short finished run says why it cannot go on") {
  succeed(train + "--steps 2 --out out --log log");
  const std::string before = succeed("cksum out/* log");
  check_refused(train + "--steps 4 --out out --log log --resume", "no checkpoint");
  CHECK(succeed("cksum out/* log") == before);
}

TEST_CASE_FIXTURE(Workshop, "a log that cannot be written costs no training") {
  check_refused(train + "--steps 3 --out out --log /dev/full", "goes on without the log", 0);
  succeed(train + "--steps 3 --out whole");
  CHECK((read("out/model.safetensors") == read("whole/model.safetensors")));
}

TEST_CASE_FIXTURE(Workshop, "a checkpoint that does not fit leaves the run to finish and save its model") {
  succeed(train + "--steps 3 --out whole");
  const auto blocks = 2 * read("whole/model.safetensors").size() / 512;
  check_refused(fmt::format("ulimit -f {}; {} --steps 3 --save-every 1 --out out", blocks, train),
                "training goes on");
  CHECK((read("out/model.safetensors") == read("whole/model.safetensors")));
}

TEST_CASE_FIXTURE(Workshop, "a resume keeps the split that an automatic share chose") {
  const std::string shared =
      train + "--backend sim --tile 16x8x16 --columns 1 --npu-share auto --out out --resume --json --steps ";
  CHECK(holds(succeed(shared + "1"), R"("npu":0.0)"));  // products so small stay on the CPU

  const Checkpoint first(folder / "out/training.checkpoint");
  const RunIdentity identity = xdna_gemm::SafetensorsReader(folder / "out/training.checkpoint").metadata();
  save_checkpoint(folder / "out/training.checkpoint", first.load(read_config(folder / "model"), identity),
                  identity, 1, std::vector<xdna_gemm::ShareChoice>{{{16, 20, 60}, 32}});
  for (const char* steps : {"2", "3"}) {
    const std::string report = succeed(shared + steps);
    CHECK(holds(report, R"("npu_columns":{"16x20x60":32})"));
    CHECK(!holds(report, R"("npu":0.0)"));
  }
}

TEST_CASE_FIXTURE(Workshop, "a resume refuses other weights or another rounding") {
  succeed(train + "--format bfp16 --steps 2 --save-every 2 --out out");
  const std::string resume = train + "--format bfp16 --out out --resume --steps 3";
  check_refused(resume + " --rounding floor", "--rounding was ties_to_even, and is now floor");
  succeed("cp out/model.safetensors model/");
  check_refused(resume, "--model (its weights) was");
}

TEST_CASE_FIXTURE(Workshop, "a resume refuses another run's or a damaged checkpoint") {
  succeed(train + "--steps 2 --save-every 2 --out out");
  const std::string resume = train + "--out out --resume --steps ";
  check_refused(resume + "3 --lr 0.5", "--lr was 0.0001, and is now 0.5");
  check_refused(resume + "3 --format f32", "--format was bf16");
  check_refused(resume + "1", "past --steps 1");
  folder.file("data.txt", read("data.txt").replace(0, 1, "7"));
  check_refused(resume + "3", "--data was");

  std::string bytes = read("out/training.checkpoint");
  folder.file("out/training.checkpoint", bytes.substr(0, bytes.size() - 1));
  check_refused(resume + "3", "truncated");
  const std::size_t history = bytes.find("}}", bytes.find("weights.wte.weight")) + 2;
  folder.file("out/training.checkpoint", std::string(bytes).replace(history + 8, 8, 8, '\xff'));
  folder.file("data.txt", read("data.txt").replace(0, 1, "0"));
  check_refused(resume + "3", "its history is not finite");
  const std::string version = R"("xdna_finetune_checkpoint":")";
  bytes.at(bytes.find(version) + version.size()) = '3';
  folder.file("out/training.checkpoint", bytes);
  check_refused(resume + "3", "version 3, but this program reads");
}

}  // namespace
}  // namespace finetune
