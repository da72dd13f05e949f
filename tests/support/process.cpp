#include "tests/support/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <system_error>

#include "xdna_gemm/file.hpp"

namespace xdna_gemm::test {

Process::Process(std::vector<std::string> command, const std::filesystem::path& folder) {
  std::vector<char*> argv(command.size() + 1);
  std::ranges::transform(command, argv.begin(), [](std::string& word) { return word.data(); });
  const std::filesystem::path out = streams_ / "out";
  const std::filesystem::path err = streams_ / "err";

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, out.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, err.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  const int error = posix_spawn(&child_, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), command[0]);
}

Process::~Process() {
  signal(SIGKILL);
  if (!status_) waitpid(child_, nullptr, 0);
}

bool Process::pause() {
  signal(SIGSTOP);
  int status = 0;
  if (!status_ && waitpid(child_, &status, WUNTRACED) == child_ && !WIFSTOPPED(status)) status_ = status;
  return !status_;
}

void Process::signal(int number) const {
  if (!status_) kill(child_, number);
}

Outcome Process::wait() {
  if (!status_) waitpid(child_, &status_.emplace(), 0);
  constexpr std::uint64_t max_output_bytes = 1 << 28;
  return {WIFEXITED(*status_) ? WEXITSTATUS(*status_) : 128 + WTERMSIG(*status_),
          read_file(streams_ / "out", max_output_bytes), read_file(streams_ / "err", max_output_bytes)};
}

Outcome run_process(std::vector<std::string> command, const std::filesystem::path& folder) {
  return Process(std::move(command), folder).wait();
}

}  // namespace xdna_gemm::test
