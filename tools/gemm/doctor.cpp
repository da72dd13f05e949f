// xdna-gemm doctor: what stands between this machine and its NPU.

#include "xdna_gemm/doctor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "gemm/commands.hpp"

namespace xdna_gemm::cli {

ExitStatus execute(const DoctorCommand& command) {
  const std::vector<Diagnosis> report = diagnose(command.manifest);
  const bool ready = std::ranges::all_of(report, &Diagnosis::passed);
  if (command.json) {
    using Json = nlohmann::ordered_json;
    Json checks = Json::array();
    for (const auto& [check, passed, finding] : report)
      checks.push_back({{"check", check}, {"passed", passed}, {"finding", finding}});
    const Json all{{"version", 1}, {"passed", ready}, {"checks", checks}};
    fmt::print("{}\n", all.dump(2, ' ', false, Json::error_handler_t::replace));
  } else {
    for (const auto& [check, passed, finding] : report)
      fmt::print("{:<4}  {:<13}  {}\n", passed ? "ok" : "FAIL", check, finding);
    if (command.manifest.empty()) fmt::print("\nAdd --manifest to check a bundle too.\n");
    if (!ready) fmt::print("\nThe NPU is not ready. The cpu, exact and sim backends need none of this.\n");
  }
  return ready ? ExitStatus::done : ExitStatus::check_failed;
}

}  // namespace xdna_gemm::cli
