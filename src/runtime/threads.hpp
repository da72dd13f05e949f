// How many threads a call may use.
#pragma once

namespace xdna_gemm {

// What a `threads` option means. It is lowered to what the process may start.
int resolve_threads(int threads);

// At most `threads`, for a team that the calling thread is about to lead.
int usable_threads(int threads);

// Whether the calling thread is at work in a team, or in a parallel region of the caller's.
bool is_in_team();

// While one exists, the calling thread is at work in a team, and leads no other.
class InTeam {
 public:
  InTeam();
  ~InTeam();
  InTeam(const InTeam&) = delete;
  InTeam& operator=(const InTeam&) = delete;
};

}  // namespace xdna_gemm
