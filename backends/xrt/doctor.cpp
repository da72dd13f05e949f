#include "xdna_gemm/doctor.hpp"

#include "backends/xrt/driver.hpp"
#include "backends/xrt/system.hpp"
#include "src/simd/target.hpp"
#include "support/fail.hpp"
#include "xdna_gemm/context.hpp"
#include "xdna_gemm/manifest.hpp"

namespace xdna_gemm {
namespace {

// Each check returns what it found, or throws an Error that gives the fix.

std::string check_cpu() { return fmt::format("the cpu backend uses {}", find_target().name()); }

std::string check_driver() {
  if (!npu::kernel_driver_is_loaded())
    fail(ErrorCode::unsupported, "amdxdna is not loaded: {}", npu::how_to_get_driver);
  return "amdxdna is loaded";
}

std::string check_firmware() {
  if (const auto trouble = npu::firmware_trouble()) fail(ErrorCode::unsupported, "{}", *trouble);
  return npu::firmware_version().value_or("running; the driver does not give its version");
}

// A driver with memory set aside for it can do without.
std::string check_iommu(bool has_device) {
  const auto trouble = npu::iommu_trouble();
  if (trouble && !has_device) fail(ErrorCode::unsupported, "{}", *trouble);
  return trouble ? "off, but the NPU opens" : "on";
}

std::string check_xrt() {
  if (!xrt_version()) fail(ErrorCode::unsupported, "{}", xrt_status());
  return xrt_status();
}

std::string check_memlock() {
  // Room for the heap, for the largest launch's buffers, and for a small model's resident weights.
  constexpr Index ample_bytes = Index{2} << 30;
  const auto limit = npu::memlock_limit_bytes();
  if (limit && *limit < ample_bytes) fail(ErrorCode::unsupported, "{}", npu::memlock_advice());
  return limit ? fmt::format("{} MiB", *limit >> 20) : "unlimited";
}

std::string check_npu_present() {
  if (!xrt_version()) fail(ErrorCode::unsupported, "an NPU can only be found through XRT: mend that first");
  const std::string name = npu::open_device().name;
  return fmt::format("{}, which is {}", name, npu::identify_device(name).name);
}

std::string check_files(const std::filesystem::path& path) {
  const Manifest manifest = read_manifest(path);
  check_bundle_designs(manifest);
  return fmt::format("built for {} by {} {}, with every hash right and each xclbin of its design",
                     manifest.families.front().design.device.name, to_string(manifest.toolchain),
                     manifest.toolchain_version.value_or(""));
}

std::string check_streams(const std::filesystem::path& path) {
  check_bundle_streams(read_manifest(path));
  return "each computes its product on the simulator, through its xclbin's routes";
}

std::string check_known_answers(const std::filesystem::path& path) {
  for (const Family& family : read_manifest(path).families) {
    if (family.enabled) Context({.backend = Backend::xrt, .manifest = path, .family = family.name});
  }
  return "every enabled family computes them on the NPU";
}

}  // namespace

std::optional<std::string> xrt_version() { return npu::linked_xrt_version(); }

std::string xrt_status() {
  const auto version = xrt_version();
  return version ? "built with XRT " + *version
                 : fmt::format("this build has no XRT: {}", npu::how_to_get_xrt);
}

std::vector<Diagnosis> diagnose(const std::filesystem::path& manifest) {
  std::vector<Diagnosis> report;
  const auto run = [&](const char* name, const auto& check) {
    try {
      report.push_back({name, true, check()});
    } catch (const Error& error) {
      report.push_back({name, false, error.what()});
    }
    return report.back().passed;
  };
  run("cpu", check_cpu);
  run("kernel", npu::kernel_version);
  const bool has_driver = run("driver", check_driver);
  if (has_driver) run("firmware", check_firmware);
  run("xrt", check_xrt);
  run("memlock", check_memlock);
  const bool has_device = run("device", check_npu_present);
  if (has_driver && npu::has_npu()) run("iommu", [&] { return check_iommu(has_device); });
  if (!manifest.empty() && run("bundle", [&] { return check_files(manifest); })) {
    run("streams", [&] { return check_streams(manifest); });
    if (has_device) run("known_answers", [&] { return check_known_answers(manifest); });
  }
  return report;
}

}  // namespace xdna_gemm
