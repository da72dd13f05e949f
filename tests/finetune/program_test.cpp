#include <algorithm>

#include "tests/finetune/workshop.hpp"
#include "train/output_folder.hpp"
#include "train/tensors.hpp"
#include "xdna_gemm/context.hpp"
#include "xdna_gemm/safetensors.hpp"

namespace finetune {
namespace {

namespace fs = std::filesystem;

TEST_CASE_FIXTURE(Workshop, "training lowers the loss that eval then reports") {
  const std::string eval = R"("$0" eval --data data.txt --context 8 --tokens 16 --json --model )";
  const double before = number_after(succeed(eval + "model"), R"("loss":)");
  const std::string report = succeed(train + "--steps 30 --lr 0.01 --repeat-batch --log log --out out");
  CHECK(holds(report, "in bf16 on cpu"));
  CHECK(number_after(read("log"), R"({"step": 1, "loss":)") == doctest::Approx(before));
  CHECK(number_after(succeed(eval + "out"), R"("loss":)") < before / 2);
}

TEST_CASE_FIXTURE(Workshop, "weights that give a NaN loss are never saved") {
  succeed(train + "--steps 2 --save-every 2 --out out");
  const std::string before = succeed("cksum out/*");
  for (const char* options : {"--steps 1", "--steps 1 --repeat-batch", "--steps 5 --save-every 1"}) {
    check_refused(train + "--lr 1e30 --overwrite --out out " + options, "lower --lr", 1);
    CHECK(succeed("cksum out/*") == before);
  }
}

TEST_CASE_FIXTURE(Workshop, "no output replaces an input") {
  const std::string before = succeed("cksum model/* data.txt");
  succeed("ln -s model link; mkdir farm; ln -s ../model/model.safetensors farm/");
  for (const char* options : {"model", "model/../model/", "link", "farm", "out --log data.txt",
                              "out --log link/config.json", "out --log out/training.checkpoint"}) {
    check_refused(train + "--steps 1 --overwrite --out " + options, "would overwrite");
  }
  check_refused(R"("$0" tokenize --model model --data data.txt -o ./data.txt)", "would overwrite");
  CHECK(succeed("cksum model/* data.txt") == before);
}

TEST_CASE_FIXTURE(Workshop, "another model or a live run in the output folder is left alone") {
  succeed("cp -r model out; touch out/added_tokens.json");
  xdna_gemm::SafetensorsWriter(folder / "out/model.safetensors", {}, {{"format", "pt"}}).commit();
  check_refused(train + "--steps 1 --out out", "already holds a model");
  succeed(train + "--steps 1 --out out --overwrite");
  CHECK(!fs::exists(folder / "out/added_tokens.json"));
  succeed("cd out; ls added_tokens.json.replaced model.safetensors.replaced");
  const OutputFolder held(folder / "out", folder / "model", Config{}, {}, {});
  check_refused(train + "--steps 1 --out out", "another run");
}

TEST_CASE_FIXTURE(Workshop, "a file that the program did not write is never changed or removed") {
  const std::string once = train + "--steps 1 --out out";
  succeed("mkdir out; echo mine > out/vocab.json");
  succeed(once);
  CHECK(read("out/vocab.json") == "mine\n");

  for (const std::string name :
       {"tokenizer.json", "config.json", "added_tokens.json", "adapter_config.json", "loss.svg"}) {
    folder.file("out/" + name, "mine");
    check_refused(once, name + ", which this program did not write");
    CHECK(read("out/" + name) == "mine");
    succeed(once + " --overwrite");
    CHECK(read("out/" + name + ".replaced") == "mine");
  }

  const std::string cache = succeed("mv out cache; mkdir out; cd out; ln -s ../cache/* .; cksum ../cache/*");
  check_refused(once + " --lr 0.5", "is a link");
  succeed(once + " --lr 0.5 --overwrite");
  CHECK(succeed("cd out; cksum ../cache/*") == cache);
}

TEST_CASE_FIXTURE(Workshop, "a run tidies away what an earlier one copied from another model") {
  succeed("echo {} > model/special_tokens_map.json; " + train +
          "--steps 1 --out out; rm model/special_tokens_map.json");
  write_config(R"("n_inner": 80)");
  succeed(train + "--steps 1 --out out --overwrite");
  CHECK(!holds(succeed("ls out"), "special_tokens_map"));
  CHECK(holds(read("out/config.json"), "80"));
}

TEST_CASE_FIXTURE(Workshop, "numbers are read as decimals") {
  check_refused(train + "--out out --steps 1 --lr 0,001", "comma");
  check_refused(train + "--out out --steps 1 --lr ''", "is not a number");
  CHECK(number_after(succeed(train + "--out out --json --steps 010"), R"("steps":)") == 10);
}

TEST_CASE_FIXTURE(Workshop, "data may come through a pipe") {
  const std::string piped =
      R"(| "$0" train --model model --data /dev/stdin --batch 2 --context 8 --steps 2 --out )";
  succeed("cat data.txt" + piped + "piped; " + train + "--steps 2 --out out");
  CHECK((read("piped/model.safetensors") == read("out/model.safetensors")));
  check_refused("true" + piped + "piped", "nothing came through the pipe");
  check_refused(R"(echo '{"text": "a"}')" + piped + "piped", "--data-format jsonl");
}

TEST_CASE_FIXTURE(Workshop, "weights saved from a compiled or distributed model load") {
  const std::string eval = R"("$0" eval --data data.txt --context 8 --tokens 16 --model model)";
  const std::string expected = succeed(eval);
  const Parameters weights = load_weights(folder / "model");
  for (const char* prefix : {"_orig_mod.", "_orig_mod.transformer.", "module._orig_mod.transformer."}) {
    std::vector<xdna_gemm::TensorInfo> declared;
    declare_tensors(weights, prefix, declared);
    xdna_gemm::SafetensorsWriter writer(folder / "model/model.safetensors", declared);
    write_tensors(weights, prefix, writer);
    writer.commit();
    CHECK(succeed(eval) == expected);
  }
}

TEST_CASE_FIXTURE(Workshop, "the model's own kernels follow --cpu-target") {
  for (const std::string& target : xdna_gemm::cpu_targets())
    CHECK(holds(succeed(train + "--steps 1 --out out --overwrite --json --cpu-target " + target),
                R"("cpu_target":")" + target + '"'));
}

TEST_CASE_FIXTURE(Workshop, "a short run replaces a finished one and keeps no checkpoint") {
  succeed(train + "--steps 2 --save-every 2 --out out");
  succeed(train + "--steps 1 --out out --overwrite");
  CHECK(!fs::exists(folder / "out/training.checkpoint"));
}

TEST_CASE_FIXTURE(Workshop, "bad options are refused before anything is created") {
  const std::string bare = R"("$0" train --model model --data data.txt --out out )";
  check_refused(bare + "--steps 1", "n_positions, 16");
  check_refused(bare + "--context 8 --steps 0", "--steps is 0");
  check_refused(bare + "--context 8 --steps 1 --batch 999999999999", "--batch is");
  check_refused(bare + "--context 8 --steps 1 --batch 100", "data.txt is too short");
  check_refused(bare + "--context 8 --steps 1 --lr nan", "--lr is nan");
  check_refused(bare + "--context 8 --steps 1 --clip 0", "--clip is 0");
  write_config(R"("n_positions": 1000000, "n_layer": 1000, "n_inner": 10000)");
  folder.file("long.txt", std::string(1'200'000, '7'));
  check_refused(R"("$0" train --model model --data long.txt --out out --context 1000000 --batch 1 --steps 1)",
                "training needs about");
  write_config(R"("vocab_size": 200)");
  check_refused(bare + "--context 8 --steps 1", "vocab_size is 200");
  CHECK(!fs::exists(folder / "out"));
}

TEST_CASE_FIXTURE(Workshop, "data of exactly one batch is enough") {
  folder.file("data.txt", "0123456789012345");  // and the end-of-text token
  succeed(train + "--steps 2 --repeat-batch --out out");
  succeed(train + "--steps 2 --save-every 2 --out again");
  folder.file("data.txt", "012345678901234");
  check_refused(train + "--steps 2 --repeat-batch --out out", "it has 16 tokens, but a step needs 17");
}

TEST_CASE_FIXTURE(Workshop, "generation is seeded and goes past the model's positions") {
  const std::string generate = R"("$0" generate --model model --tokens 40 --threads 1 --prompt )";
  CHECK(succeed(generate + "boats").starts_with("boats"));
  CHECK(succeed(generate + "boats --seed 1") == succeed(generate + "boats --seed 1"));
  CHECK(succeed(generate + "boats --seed 1") != succeed(generate + "boats --seed 2"));
  CHECK(succeed(generate + "boats --top-k 1") == succeed(generate + "boats --temperature 0"));
  const std::string json = succeed(generate + "boats --json");
  CHECK(std::ranges::count(json.substr(json.rfind('[')), ',') + 1 == 40);
  check_refused(generate + "01234567890123456", "the prompt has 17 tokens");
  CHECK(holds(succeed(train + "--steps 1 --out out --sample-tokens 3 --prompt boats"),
              "After fine-tuning ---\nboats"));
}

}  // namespace
}  // namespace finetune
