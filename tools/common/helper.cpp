#include "common/helper.hpp"

#include <spawn.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <memory>
#include <utility>

#include "support/fail.hpp"

namespace xdna_gemm::cli {
namespace {

namespace fs = std::filesystem;

// A build tree, an install and a wheel all have it there. /proc/self/exe would name the loader, if that was
// run.
fs::path shared_folder() {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const fs::path program = fs::weakly_canonical(reinterpret_cast<const char*>(::getauxval(AT_EXECFN)));
  return program.parent_path().parent_path() / "share/xdna_gemm";
}

// A build tree has a link to its own. Run through a link, a virtual environment's would not find its
// packages.
std::string interpreter() {
  if (const char* const named = std::getenv("XDNA_FINETUNE_PYTHON"); named != nullptr && *named != 0)
    return named;
  const fs::path link = shared_folder() / "python3";
  return fs::exists(link) && fs::is_symlink(link) ? fs::read_symlink(link).string() : "python3";
}

}  // namespace

void Helper::start() {
  std::string python = interpreter();
  std::string script = shared_folder() / "helper/xdna_helper.py";
  if (!fs::exists(script)) fail(ErrorCode::io, "{} is missing: build or install the program again", script);
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    fail(ErrorCode::io, "cannot start the Python helper: {}", std::strerror(errno));
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO})
    ::posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
  const std::array<char*, 3> arguments{python.data(), script.data(), nullptr};
  const int error = ::posix_spawnp(&process_, python.c_str(), &actions, nullptr, arguments.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  ::close(ends[1]);
  channel_ = error == 0 ? ::fdopen(ends[0], "r") : nullptr;
  if (channel_ != nullptr) return;
  ::close(ends[0]);
  fail(ErrorCode::unsupported,
       "this needs Python 3.10 or later, but {} cannot be run ({}): install it, or set "
       "XDNA_FINETUNE_PYTHON to one",
       python, std::strerror(error != 0 ? error : ENOMEM));
}

int Helper::stop() {
  if (channel_ == nullptr) return 0;
  std::fclose(std::exchange(channel_, nullptr));
  ::kill(process_, SIGKILL);
  int status = 0;
  ::waitpid(process_, &status, 0);
  return status;
}

std::string Helper::read_line() {
  char* text = nullptr;
  std::size_t capacity = 0;
  const ssize_t size = ::getline(&text, &capacity, channel_);
  const std::unique_ptr<char, void (*)(void*)> owner(text, std::free);
  if (size > 0 && text[size - 1] == '\n') return {text, static_cast<std::size_t>(size - 1)};
  if (size < 0 && errno == ENOMEM && std::feof(channel_) == 0) throw std::bad_alloc();
  if (const int status = stop(); WIFSIGNALED(status) && WTERMSIG(status) == SIGPROF)
    fail(ErrorCode::bad_file, "the chat template was stopped, since it runs without end");
  fail(ErrorCode::io,
       "the Python helper ended early: check that {} is Python 3.10 or later, and has enough memory",
       interpreter());
}

void Helper::ask(std::string request, const std::function<void(std::string_view)>& visit) {
  if (std::exchange(is_replying_, true)) stop();
  if (channel_ == nullptr) start();
  request += '\n';
  for (std::string_view rest = request; !rest.empty();) {
    const ssize_t sent = ::send(::fileno(channel_), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) break;  // reading finds the cause
    if (sent > 0) rest.remove_prefix(sent);
  }
  std::string line = read_line();
  for (; !line.empty() && !line.starts_with('!'); line = read_line()) visit(line);
  is_replying_ = false;
  if (!line.empty()) fail(ErrorCode::bad_file, "{}", line.substr(1));
}

}  // namespace xdna_gemm::cli
