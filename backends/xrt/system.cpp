#include "backends/xrt/system.hpp"

#include <sys/resource.h>
#include <sys/utsname.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "support/fail.hpp"

namespace xdna_gemm::npu {
namespace {

namespace fs = std::filesystem;

constexpr const char* driver_folder = "/sys/bus/pci/drivers/amdxdna";

bool is_there(const fs::path& path) {
  std::error_code unreadable;
  return fs::exists(path, unreadable);
}

// Empty if the file cannot be read.
std::string first_word(const fs::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

// The NPU's folder on the PCI bus, whether or not a driver has taken it.
std::optional<fs::path> find_npu() {
  constexpr std::string_view amd = "0x1022";
  constexpr std::string_view npu_ids[] = {"0x1502", "0x17f0"};
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator("/sys/bus/pci/devices", unreadable)) {
    const fs::path& device = entry.path();
    const bool is_known = first_word(device / "vendor") == amd &&
                          std::ranges::count(npu_ids, first_word(device / "device")) > 0;
    if (is_known || is_there(driver_folder / device.filename())) return device;
  }
  return std::nullopt;
}

}  // namespace

bool has_npu() { return find_npu().has_value(); }
bool kernel_driver_is_loaded() { return is_there(driver_folder); }

std::string kernel_version() {
  utsname system{};
  uname(&system);
  return fmt::format("{} {}", system.sysname, system.release);
}

std::optional<std::string> firmware_version() {
  const auto npu = find_npu();
  const std::string version = npu ? first_word(*npu / "fw_version") : "";
  return version.empty() ? std::nullopt : std::optional(version);
}

std::optional<std::string> firmware_trouble() {
  const auto npu = find_npu();
  if (!npu)
    return "there is no NPU on the PCI bus: enable it (often called IPU) in the machine's firmware settings";
  if (is_there(driver_folder / npu->filename())) return std::nullopt;
  return "amdxdna did not take the NPU, most often because its firmware is missing or is for another driver. "
         "If `sudo "
         "dmesg | grep amdxdna` says \"Incompatible firmware protocol\" or \"firmware is not alive\", take "
         "the driver and "
         "/lib/firmware/amdnpu from one source, either your distribution or amd/xdna-driver, and reboot";
}

std::optional<std::string> iommu_trouble() {
  const auto npu = find_npu();
  if (!npu || is_there(*npu / "iommu_group")) return std::nullopt;
  return "the IOMMU is off, and the driver needs it to share memory with the NPU: enable it in the machine's "
         "firmware "
         "settings, take amd_iommu=off and iommu=off out of the kernel's command line, and reboot";
}

std::optional<Index> memlock_limit_bytes() {
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  return static_cast<Index>(limit.rlim_cur);
}

std::string memlock_advice() {
  return fmt::format("the memlock limit is {:g} MiB, and the NPU needs {} MiB plus its buffers; {}",
                     static_cast<double>(memlock_limit_bytes().value_or(0)) / (1 << 20), heap_bytes >> 20,
                     how_to_raise_memlock);
}

// The watchdog takes 2 s in AMD's driver and 60 s in mainline Linux. Until it fires, a stuck command holds
// the array, so an earlier retry could only fail too.
std::chrono::milliseconds wait_limit() {
  constexpr int default_ms = 70'000;
  const char* const variable = std::getenv("XDNA_GEMM_WAIT_MS");
  if (variable == nullptr || *variable == '\0') return std::chrono::milliseconds(default_ms);
  const std::string_view text = variable;
  int ms = 0;
  if (std::from_chars(text.begin(), text.end(), ms).ptr != text.end() || ms < 1) {
    fail(ErrorCode::invalid_argument,
         "XDNA_GEMM_WAIT_MS is '{:.80}': use a whole number of milliseconds, such as {}", text, default_ms);
  }
  return std::chrono::milliseconds(ms);
}

std::string advice_for_missing_device() {
  if (!kernel_driver_is_loaded())
    return fmt::format("the amdxdna driver is not loaded; {}", how_to_get_driver);
  if (auto trouble = iommu_trouble()) return *trouble;
  if (auto trouble = firmware_trouble()) return *trouble;
  if (memlock_limit_bytes().value_or(heap_bytes + 1) <= heap_bytes) return memlock_advice();
  return "check that /dev/accel/accel0 exists, that you are in its group (often `render`), and that XRT's "
         "XDNA plug-in is installed. If `sudo dmesg` says \"SVA bind device failed\", this kernel cannot use "
         "the IOMMU for the NPU: try a newer one";
}

const Device& identify_device(std::string_view xrt_name) {
  const auto begins = [&](std::string_view prefix) {
    return !prefix.empty() && xrt_name.starts_with(prefix);
  };
  for (const Device& device : devices()) {
    const bool named = !xrt_name.empty() && std::ranges::count(device.driver.names, xrt_name) > 0;
    if (named || std::ranges::any_of(device.driver.name_prefixes, begins)) return device;
  }
  if (const char* assumed = std::getenv("XDNA_GEMM_ASSUME_DEVICE")) return find_device(assumed);
  fail(ErrorCode::unsupported,
       "XRT calls this NPU '{}', which this release does not know: if it has the array of npu1 or npu2, set "
       "XDNA_GEMM_ASSUME_DEVICE to that name",
       xrt_name);
}

}  // namespace xdna_gemm::npu
