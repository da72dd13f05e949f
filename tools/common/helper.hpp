// The Python process that does the jobs whose libraries exist only there. Its other half is python/helper/.
#pragma once

#include <sys/types.h>

#include <cstdio>
#include <functional>
#include <string>
#include <string_view>

namespace xdna_gemm::cli {

// It starts at the first request, so work that makes none needs no Python.
class Helper {
 public:
  Helper() = default;
  Helper(const Helper&) = delete;
  Helper& operator=(const Helper&) = delete;
  ~Helper() { stop(); }

  // `request` is a line of JSON with "job" and its arguments. Visits each line of JSON that the job yields.
  // Throws with the cause if the job fails.
  void ask(std::string request, const std::function<void(std::string_view)>& visit);

 private:
  void start();
  int stop();  // returns the status, as waitpid gives it
  std::string read_line();

  pid_t process_ = 0;
  std::FILE* channel_ = nullptr;  // a socket, which is its standard input and output
  bool is_replying_ = false;      // a reply was left unread, since its visitor threw
};

}  // namespace xdna_gemm::cli
