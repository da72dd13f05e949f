// What libFuzzer calls. FUZZ_TARGET names the target, FUZZ_CORPUS a folder for its seeds, and FUZZ_SECONDS
// the CPU time after which to stop: libFuzzer's own limits count the time in which other programs run.
#include <fmt/format.h>

#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <ctime>

#include "tests/fuzz/json_edit.hpp"
#include "tests/fuzz/properties.hpp"
#include "tests/fuzz/target.hpp"
#include "xdna_gemm/file.hpp"

namespace {

constexpr double max_seconds_for_one_input = 10;

const xdna_gemm::fuzz::Target* chosen_target = nullptr;

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

}  // namespace

// Weak, so that the ordinary tests can compile and link this file.
extern "C" [[gnu::weak]] std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size,
                                                      std::size_t max_size);

#pragma GCC visibility push(default)

extern "C" int LLVMFuzzerInitialize(int*, char***) {
  const char* const name = std::getenv("FUZZ_TARGET");
  for (const auto* target : xdna_gemm::fuzz::targets) {
    if (name != nullptr && target->name == name) chosen_target = target;
  }
  if (chosen_target == nullptr) {
    fmt::print(stderr, "set FUZZ_TARGET to the NAME of a tests/fuzz/NAME_target.cpp\n");
    std::exit(2);
  }
  if (const char* const corpus = std::getenv("FUZZ_CORPUS")) {
    int number = 0;
    for (const std::string& seed : chosen_target->seeds())
      xdna_gemm::write_file(fmt::format("{}/seed-{}", corpus, ++number), seed);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const char* const seconds = std::getenv("FUZZ_SECONDS");
  const double start = cpu_seconds();
  if (seconds != nullptr && start >= std::strtod(seconds, nullptr)) std::raise(SIGINT);
  chosen_target->run({reinterpret_cast<const char*>(data), size});
  xdna_gemm::fuzz::require(cpu_seconds() - start < max_seconds_for_one_input,
                           "a small input takes little time");
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t max_size,
                                               unsigned seed) {
  if (!chosen_target->holds_json || seed % 3 != 0) return LLVMFuzzerMutate(data, size, max_size);
  const std::string edited = xdna_gemm::fuzz::edit_json({reinterpret_cast<const char*>(data), size}, seed);
  return edited.copy(reinterpret_cast<char*>(data), max_size);
}

#pragma GCC visibility pop
