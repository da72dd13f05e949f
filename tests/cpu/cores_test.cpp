#include "src/runtime/cores.hpp"

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "tests/support/scratch_folder.hpp"

namespace xdna_gemm::test {

TEST_CASE("cores are counted once within the affinity mask and the tightest quota") {
  const ScratchFolder root;
  const auto write = [&](const std::string& name, const std::string& text) {
    std::filesystem::create_directories((root / name).parent_path());
    root.file(name, text);
  };
  for (int cpu = 0; cpu < 8; ++cpu) {
    write(fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu),
          fmt::format("{},{}\n", cpu % 4, cpu % 4 + 4));
  }
  const std::vector all{0, 1, 2, 3, 4, 5, 6, 7};
  CHECK(count_cores(all, root.path()) == 4);
  CHECK(count_cores(std::vector{1, 5, 6}, root.path()) == 2);

  write("proc/self/cgroup", "1:name=systemd:/other\n0::/user/job\n");
  write("sys/fs/cgroup/user/job/cpu.max", "max 100000\n");
  CHECK(count_cores(all, root.path()) == 4);
  write("sys/fs/cgroup/user/cpu.max", "250000 100000\n");
  CHECK(count_cores(all, root.path()) == 3);
}

}  // namespace xdna_gemm::test
