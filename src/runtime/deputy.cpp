#include "src/runtime/deputy.hpp"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <ctime>
#include <memory>
#include <thread>
#include <utility>

#include "src/runtime/progress.hpp"
#include "support/buffer.hpp"
#include "xdna_gemm/context.hpp"

namespace xdna_gemm {
namespace {

// Its own thread calls only take_turn(). The rest is for the leader that has hired it.
class alignas(cache_line_bytes) Deputy {
 public:
  bool hire() { return !is_hired_ && !is_hired_.exchange(true); }

  // If no thread can be started, the leader finds the turn still open.
  void offer(TeamWork work, Teammate turn) {
    if (!has_thread_) start();
    keep_off_own_core();
    work_ = work;
    turn_ = turn;
    offered_.advance();
  }

  // Unless it has been taken. Returns the count of offers so far.
  Progress::Count take_turn() {
    const Progress::Count latest = offered_.count();
    if (taken_.count() != latest && taken_.claim(latest - 1, latest)) {
      work_.run(turn_);
      done_.advance();
    }
    return latest;
  }

  void await_turn() { done_.await(offered_.count()); }
  void dismiss() { is_hired_ = false; }

  // Whether it is in the middle of a turn, and has not run since the last look.
  bool is_stalled() {
    timespec time{};
    return has_thread_ && taken_.count() != done_.count() && clock_gettime(cpu_clock_, &time) == 0 &&
           std::exchange(cpu_time_, time).tv_nsec == time.tv_nsec;
  }

  void bring_to_own_core() {
    if (is_guest_.exchange(true)) return;
    cpu_set_t own{};
    CPU_SET(sched_getcpu(), &own);
    pthread_setaffinity_np(thread_, sizeof own, &own);
  }

  // Left to itself, the kernel gathers the team on one core, and gives a busy process the whole of another.
  void keep_off_own_core() {
    const int own = sched_getcpu();
    // The last leader may have been allowed other cores.
    thread_local const pid_t leader = gettid();
    if (!has_thread_ || (own == avoided_cpu_ && leader == placed_by_ && !is_guest_)) return;
    cpu_set_t others{};
    sched_getaffinity(0, sizeof others, &others);
    if (CPU_COUNT(&others) > 1) CPU_CLR(own, &others);
    pthread_setaffinity_np(thread_, sizeof others, &others);
    avoided_cpu_ = own;
    placed_by_ = leader;
    is_guest_ = false;
  }

  Deputy* next = nullptr;  // in its leader's team

 private:
  void start() {
    const auto serve = [](void* deputy) -> void* {
      for (Deputy& self = *static_cast<Deputy*>(deputy);;) {
        const Progress::Count offers = self.take_turn();
        if (self.is_guest_) sched_yield();
        self.offered_.await(offers + 1);
      }
    };
    has_thread_ = pthread_create(&thread_, nullptr, serve, this) == 0;
    if (!has_thread_) return;
    pthread_detach(thread_);
    pthread_getcpuclockid(thread_, &cpu_clock_);
    avoided_cpu_ = -1;
  }

  // All start as zeros, so that the deputies that never serve take no memory.
  TeamWork work_{};
  Teammate turn_{0, 0};
  Progress offered_;
  Progress taken_;
  Progress done_;
  std::atomic<bool> is_hired_ = false;
  std::atomic<bool> is_guest_ = false;  // on its leader's core
  bool has_thread_ = false;
  int avoided_cpu_ = 0;
  pid_t placed_by_ = 0;
  pthread_t thread_{};
  clockid_t cpu_clock_{};
  timespec cpu_time_{};
};

constinit std::array<Deputy, max_threads> deputies;

thread_local Deputy* own_team = nullptr;

template <class Visitor>
void for_own_team(const Visitor& visit) {
  for (Deputy* deputy = own_team; deputy != nullptr; deputy = deputy->next) visit(*deputy);
}

// A forked child has none of their threads.
void forget_deputies() {
  for (Deputy& deputy : deputies) std::construct_at(&deputy);
}

}  // namespace

void lead_deputies(int threads, TeamWork work) {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, forget_deputies);
  // More would gain nothing, and their stacks come on top of OpenMP's.
  static const int most_threads = 1 + static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
  threads = std::min(threads, most_threads);
  int team_size = 1;
  for (auto* deputy = deputies.begin(); team_size < threads && deputy != deputies.end(); ++deputy) {
    if (!deputy->hire()) continue;
    deputy->next = std::exchange(own_team, deputy);
    ++team_size;
  }
  int index = team_size;
  for_own_team([&](Deputy& deputy) { deputy.offer(work, {--index, team_size}); });
  work.run({0, team_size});
  for_own_team([](Deputy& deputy) { deputy.take_turn(); });
  for_own_team([](Deputy& deputy) { deputy.await_turn(); });
  while (own_team != nullptr) std::exchange(own_team, own_team->next)->dismiss();
}

Vigil::~Vigil() {
  for_own_team([](Deputy& deputy) { deputy.keep_off_own_core(); });
}

bool Vigil::goes_on() {
  using namespace std::chrono_literals;
  constexpr auto waking_time = 50us;
  constexpr auto look_interval = 5us;
  constexpr auto leaders_patience = 2ms;  // after which waking adds little to the wait
  const auto now = std::chrono::steady_clock::now();
  if (own_team == nullptr) return now - start_ < waking_time;
  if (now - last_look_ >= look_interval) {
    for_own_team([](Deputy& deputy) {
      if (!deputy.is_stalled()) return;
      deputy.bring_to_own_core();
      sched_yield();
    });
    last_look_ = std::chrono::steady_clock::now();
  }
  return now - start_ < leaders_patience;
}

}  // namespace xdna_gemm
