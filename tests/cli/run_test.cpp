#include <algorithm>

#include "common/progress.hpp"
#include "tests/cli/program.hpp"
#include "xdna_gemm/file.hpp"
#include "xdna_gemm/npy.hpp"

namespace xdna_gemm::test {
namespace {

struct RunProgram : Program {
  RunProgram() {
    save("a.npy", 2, 3, {1, 2, 3, 4, 5, 6});
    save("b.npy", 3, 2, {1, 0, 0, 1, 2, -1});
  }

  void save(std::string_view name, Index rows, Index cols, const std::vector<float>& values = {}) const {
    Matrix<float> matrix(rows, cols);
    std::ranges::copy(values, matrix.values().begin());
    write_npy(folder / name, matrix);
  }

  std::vector<float> result(const std::string& arguments) const {
    output("run -o c.npy " + arguments);
    const Matrix<float> c = read_npy(folder / "c.npy");
    return {c.values().begin(), c.values().end()};
  }
};

}  // namespace

TEST_CASE_FIXTURE(Program, "help and version succeed and bad usage exits 2") {
  CHECK(holds(output("--help"), "validate"));
  CHECK(holds(output("run --help"), "--cpu-target"));
  CHECK(holds(output("--version"), "CPU targets: "));
  check_refused("", "validate");
  check_refused("valdate", "valdate");
  check_refused("run a.npy b.npy", "--output");
  check_refused("validate --threads many", "--threads");
  check_refused("validate --backend gpu", "unknown backend 'gpu'");
  check_refused("validate --cpu-target Z80", "Z80");
  check_refused("validate --device npu1 --format bfp16", "npu1");
  check_refused("validate --columns 3", "3");
}

TEST_CASE_FIXTURE(RunProgram, "run multiplies files and applies the epilogue") {
  CHECK(result("a.npy b.npy") == std::vector<float>{7, -1, 16, -1});
  CHECK(result("a.npy b.npy --add c.npy") == std::vector<float>{14, -2, 32, -2});
  save("bias.npy", 1, 2, {100, 200});
  CHECK(result("a.npy b.npy --alpha -2 --add c.npy --beta 0.5 --bias bias.npy") ==
        std::vector<float>{93, 201, 84, 201});
  CHECK(result("a.npy b.npy --gelu")[1] == doctest::Approx(-0.158808));
  CHECK(holds(output("run a.npy b.npy -o c.npy --json --threads 1"), R"("problem": [2, 3, 2])"));
}

TEST_CASE_FIXTURE(RunProgram, "run rounds to the format that was asked for") {
  save("x.npy", 1, 1, {257});
  CHECK(result("x.npy x.npy") == std::vector<float>{256 * 256});
  CHECK(result("x.npy x.npy --format f32") == std::vector<float>{257 * 257});
}

TEST_CASE_FIXTURE(RunProgram, "run takes empty matrices") {
  save("tall.npy", 2, 0);
  save("wide.npy", 0, 2);
  CHECK(result("tall.npy wide.npy") == std::vector<float>(4));
  CHECK(result("wide.npy a.npy").empty());
}

TEST_CASE_FIXTURE(RunProgram, "a run that is refused leaves the old output") {
  folder.file("c.npy", "old");
  folder.file("cut.npy", read_file(folder / "a.npy", 1000).substr(0, 130));
  save("tall.npy", 1000000, 0);
  save("wide.npy", 0, 1000000);
  const auto entries = folder.entry_count();
  check_refused("run a.npy a.npy -o c.npy", "a.npy (2x3) by a.npy (2x3)");
  check_refused("run cut.npy b.npy -o c.npy", "cut.npy is truncated");
  check_refused("run absent.npy b.npy -o c.npy", "absent.npy");
  check_refused("run tall.npy wide.npy -o c.npy", "GiB of memory");
  check_refused("run a.npy b.npy -o c.npy --bias a.npy", "the bias must be 1x2");
  check_refused("run a.npy b.npy -o c.npy --add a.npy", "must be 2x2");
  check_refused("run a.npy b.npy -o c.npy --beta 2", "--add");
  check_refused("run a.npy b.npy -o absent/c.npy", "cannot write absent/c.npy");
  CHECK(read_file(folder / "c.npy", 1000) == "old");
  CHECK(folder.entry_count() == entries);
}

TEST_CASE("progress shows for long work alone") {
  using namespace std::chrono_literals;
  const ScratchFolder folder;
  const auto log = folder / "log";
  std::FILE* const stream = std::fopen(log.c_str(), "w");
  static_cast<void>(cli::Progress("quick", stream, 1h));
  {
    const cli::Progress progress("slow", stream, 1ms);
    while (std::filesystem::is_empty(log)) std::this_thread::sleep_for(1ms);
  }
  std::fclose(stream);
  CHECK(read_file(log, 1000).starts_with("slow ("));
}

}  // namespace xdna_gemm::test
