#include "src/runtime/crowding.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>

namespace xdna_gemm {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// A dozen of the scheduler's ticks. Beside a busy process a thread queues for a third to a half of the time.
constexpr auto watch_length = 50ms;
constexpr int queued_parts = 4;

// Only OpenMP's threads are watched, since the caller's own may spin in the deputies' way. So a spell of
// crowding is tested by ending it, and the longer it has lasted, the later it is tested again.
constexpr Clock::duration shortest_spell = 400ms;
constexpr Clock::duration longest_spell = 8s;
constexpr int spell_growth = 8;

// Longer than the turn of a thread that takes turns with another.
constexpr auto spell_of_new_leader = 2s;

std::atomic<Clock::time_point> crowded_since;
std::atomic<Clock::time_point> crowded_until;

// The second field of schedstat; see proc_pid_schedstat(5). It is 0 if the kernel does not say.
std::chrono::nanoseconds time_queued() {
  std::array<char, 64> text{};
  const int file = ::open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  const bool has_text = ::read(file, text.data(), text.size() - 1) > 0;
  ::close(file);
  const char* const second = std::ranges::find(text, ' ');
  return std::chrono::nanoseconds(has_text && second != text.end() ? std::strtoll(second, nullptr, 10) : 0);
}

}  // namespace

bool cores_are_crowded() {
  static std::atomic<const void*> latest_leader = nullptr;
  thread_local const char self = 0;
  if (latest_leader != &self && latest_leader.exchange(&self) != nullptr)
    assume_crowding(spell_of_new_leader);
  return Clock::now() < crowded_until.load();
}

void watch_for_crowding() {
  thread_local Clock::time_point watched_since;
  thread_local std::chrono::nanoseconds queued_before;
  const Clock::time_point now = Clock::now();
  if (now - watched_since < watch_length) return;
  const std::chrono::nanoseconds queued = time_queued();
  const Clock::time_point last_end = crowded_until;
  if (watched_since > last_end && (queued - queued_before) * queued_parts > now - watched_since) {
    if (watched_since - last_end > shortest_spell) crowded_since = now;
    assume_crowding(std::clamp(spell_growth * (now - crowded_since.load()), shortest_spell, longest_spell));
  }
  watched_since = now;
  queued_before = queued;
}

void assume_crowding(std::chrono::nanoseconds length) {
  crowded_until = std::max(crowded_until.load(), Clock::now() + length);
}

}  // namespace xdna_gemm
