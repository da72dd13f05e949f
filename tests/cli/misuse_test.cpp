// Slips at the keyboard, and a process with little room.
#include "tests/cli/program.hpp"
#include "xdna_gemm/file.hpp"
#include "xdna_gemm/npy.hpp"

namespace xdna_gemm::test {

TEST_CASE_FIXTURE(Program, "every numeric option is read as a decimal number") {
  check_refused("run a b -o c --alpha 0,5", "--alpha: '0,5' has a comma");
  check_refused("validate --warm-up 0,5", "comma");
  check_refused("plan gpt2 --columns 0,4", "comma");
  CHECK(output("plan gpt2 --layers 010 --batch 010") == output("plan gpt2 --layers 10 --batch 10"));
  CHECK(run_process({XDNA_GEMM_PROGRAM, "validate", "1x1x1", "--threads", ""}).status == 2);
}

TEST_CASE_FIXTURE(Program, "no command writes over its input") {
  const std::string config = R"({"model_type": "gpt2"})";
  std::filesystem::create_symlink(folder.file("config.json", config), folder / "link.json");
  std::filesystem::create_hard_link(folder / "config.json", folder / "hard.json");
  for (const char* arguments : {"config.json -o config.json", ". -o ./config.json",
                                "config.json -o link.json", "link.json -o hard.json"}) {
    check_refused(std::string("manifest ") + arguments, "would overwrite");
  }
  CHECK(read_file(folder / "config.json", 99) == config);

  write_npy(folder / "a.npy", Matrix<float>(1, 1));
  write_npy(folder / "c.npy", Matrix<float>(1, 1));
  check_refused("run a.npy a.npy -o ./a.npy", "would overwrite");
  check_refused("run a.npy a.npy --bias c.npy -o c.npy", "would overwrite");
  output("run a.npy a.npy --add c.npy -o c.npy");
  check_refused("plan 8x8x8 --stream out --html out", "would overwrite");
}

#ifdef NDEBUG  // AddressSanitizer cannot start under a limit on address space
TEST_CASE("more threads than the process may start become fewer") {
  const Outcome outcome = run_process(
      {"/bin/sh", "-c", R"(ulimit -s 8192; ulimit -v 1000000; "$0" validate 2048x256x2048 --threads 500)",
       XDNA_GEMM_PROGRAM});
  INFO(outcome.err);
  CHECK(outcome.status == 0);
  CHECK(holds(outcome.err, "of the 500 threads asked for"));
}
#endif

}  // namespace xdna_gemm::test
