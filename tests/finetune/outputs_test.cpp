// What becomes of an earlier result.
#include <csignal>

#include "tests/finetune/workshop.hpp"

namespace finetune {
namespace {

const std::string with_faults =
    "ASAN_OPTIONS=verify_asan_link_order=0 LD_PRELOAD=" FAILING_RENAME_LIBRARY " ";

// What a reader finds in out/, through any links.
std::string result_in(const Workshop& shop) {
  return shop.succeed("cd out; cksum *.json *.safetensors 2>/dev/null; true");
}

// `replace` is stopped at each of its renames in turn, with a fresh copy of old/ in out/.
void check_old_or_new(const Workshop& shop, const std::string& replace) {
  const std::string restore = "rm -rf out; cp -r old out; ";
  shop.succeed(restore);
  const std::string old_result = result_in(shop);
  shop.succeed(replace);
  const std::string new_result = result_in(shop);
  REQUIRE(old_result != new_result);

  int rename = 1;
  for (bool stopped = true; stopped; ++rename) {
    for (const char* fault : {"FAIL", "KILL"}) {
      INFO(fault, " at rename ", rename);
      const int status =
          shop.shell(fmt::format("{}{}_AT_RENAME={} {}{}", restore, fault, rename, with_faults, replace))
              .status;
      const std::string found = result_in(shop);
      REQUIRE((found == new_result || (found == old_result && status != 0)));
      stopped = status == 128 + SIGKILL;
    }
    shop.succeed(replace);
    CHECK(result_in(shop) == new_result);
    CHECK(shop.succeed("find out -mindepth 1 ! -type f").empty());
  }
  CHECK(rename > 3);
}

// These run dozens of times, so they train on text, which needs no start of Python.
TEST_CASE_FIXTURE(ChatWorkshop, "a save that is cut short leaves the old adapter or the new one") {
  succeed(train + "--steps 1 --lora-rank 2 --out old");
  check_old_or_new(*this, train + "--steps 2 --lora-rank 2 --lora-alpha 64 --overwrite --out out");
}

TEST_CASE_FIXTURE(ChatWorkshop, "a save that is cut short leaves the old model or the new one") {
  SUBCASE("ours") { succeed(train + "--steps 1 --out old"); }
  SUBCASE("from elsewhere") {
    succeed("cp -r model old");
    xdna_gemm::SafetensorsWriter(folder / "old/model.safetensors", {}, {{"format", "pt"}}).commit();
  }
  write_llama_config(R"("rope_theta": 500)");
  check_old_or_new(*this, train + "--steps 2 --overwrite --out out");
}

TEST_CASE_FIXTURE(Workshop, "a merge that is cut short leaves the old adapter or the new model") {
  succeed(train + "--steps 1 --lora-rank 2 --out old");
  check_old_or_new(*this, R"("$0" merge --model model --adapter old --overwrite --out out)");
}

TEST_CASE_FIXTURE(ChatWorkshop, "a file system without links takes a save") {
  succeed(tune + "--steps 1 --lora-rank 2 --out out; " + tune + "--steps 1 --out linked");
  succeed("NO_LINKS=1 " + with_faults + tune + "--steps 1 --overwrite --out out");
  succeed("diff -r out linked");
}

TEST_CASE_FIXTURE(ChatWorkshop, "a second run does not replace the first one's result unasked") {
  for (const std::string first : {"", "--lora-rank 2", "--save-every 1"}) {
    succeed("rm -rf out; " + tune + "--steps 1 --out out " + first);
    const std::string before = succeed("cksum out/*");
    for (const std::string second : {"", "--lora-rank 4"})
      check_refused(tune + "--steps 2 --out out " + second, "add --overwrite");
    CHECK(succeed("cksum out/*") == before);
  }
}

TEST_CASE_FIXTURE(ChatWorkshop, "a merge over a run leaves no checkpoint to resume") {
  succeed(tune + "--steps 1 --lora-rank 4 --out adapter");
  succeed(tune + "--steps 1 --save-every 1 --out out");
  REQUIRE(std::filesystem::exists(folder / "out/training.checkpoint"));
  succeed(R"("$0" merge --model model --adapter adapter --overwrite --out out)");
  CHECK(!std::filesystem::exists(folder / "out/training.checkpoint"));
}

TEST_CASE_FIXTURE(Workshop, "a log or a token file does not replace a file unasked") {
  for (const std::string& command :
       {train + "--steps 1 --out out --log notes",
        std::string(R"("$0" tokenize --model model --data data.txt -o notes)")}) {
    folder.file("notes", "mine");
    check_refused(command, "notes already exists");
    CHECK(read("notes") == "mine");
    succeed(command + " --overwrite");
    CHECK(read("notes") != "mine");
  }
  check_refused(train + "--steps 1 --out fresh --resume --log notes", "notes already exists");
  succeed(train + "--steps 1 --out quiet --log /dev/null");
  CHECK(holds(succeed(train + "--steps 1 --out piped --log /dev/stdout | cat"), R"({"step": 1,)"));
}

TEST_CASE_FIXTURE(ChatWorkshop, "no saved file holds a path that the user did not type") {
  write_llama_config(fmt::format(R"("_name_or_path": "{}")", folder.path().string()));
  succeed(tune + "--steps 1 --save-every 1 --lora-rank 2 --out adapter; " + tune + "--steps 1 --out whole");
  succeed(R"("$0" merge --model model --adapter adapter --out merged)");
  CHECK(holds(read("adapter/adapter_config.json"), R"("base_model_name_or_path": "model")"));
  CHECK(shell("grep -rlF " + folder.path().filename().string() + " adapter whole merged").status == 1);
}

}  // namespace
}  // namespace finetune
