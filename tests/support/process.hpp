// Running a real program, as a user would.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/scratch_folder.hpp"

namespace xdna_gemm::test {

struct Outcome {
  int status = 0;  // the exit status, or 128 plus the signal that ended it
  std::string out;
  std::string err;
};

// `command` is the program's path and then its arguments. It runs in `folder`, with no shell.
class Process {
 public:
  explicit Process(std::vector<std::string> command, const std::filesystem::path& folder = ".");
  ~Process();  // kills it if it still runs

  pid_t id() const { return child_; }

  // Returns once it stands still, or false if it has ended.
  bool pause();
  void signal(int number) const;
  Outcome wait();

 private:
  ScratchFolder streams_;
  pid_t child_ = 0;
  std::optional<int> status_;
};

Outcome run_process(std::vector<std::string> command, const std::filesystem::path& folder = ".");

}  // namespace xdna_gemm::test
