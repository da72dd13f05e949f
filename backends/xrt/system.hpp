// What the machine must provide before XRT can use an NPU, and how to mend each thing.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "xdna_gemm/device.hpp"

namespace xdna_gemm::npu {

// XRT maps and locks this much as soon as it opens a device.
inline constexpr Index heap_bytes = Index{64} << 20;

inline constexpr const char* how_to_get_driver =
    "on a Ryzen AI machine, use Linux 6.14 or later, enable the NPU in the firmware's settings, and run "
    "`sudo modprobe amdxdna`";
inline constexpr const char* how_to_raise_memlock =
    "put `* - memlock unlimited` in /etc/security/limits.d/99-npu.conf and log in again; on Fedora also set "
    "LimitMEMLOCK=infinity for user@.service";

bool has_npu();  // on the PCI bus
bool kernel_driver_is_loaded();

std::string kernel_version();  // such as "Linux 6.14.0"

// Only the driver knows it, and only once the firmware has started.
std::optional<std::string> firmware_version();

// Each is a cause of "no device" with its fix, or none. They need the driver to be loaded.
std::optional<std::string> firmware_trouble();
std::optional<std::string> iommu_trouble();

// None if there is no limit.
std::optional<Index> memlock_limit_bytes();

// The limit, the need and the fix. There must be a limit.
std::string memlock_advice();

// How long the host waits for a launch: XDNA_GEMM_WAIT_MS, or else long enough for any driver's watchdog.
std::chrono::milliseconds wait_limit();

std::string advice_for_missing_device();

// The device that XRT calls by this name, or else the one that XDNA_GEMM_ASSUME_DEVICE names. The driver's
// numbers are not IRON's: its npu4 is our npu2, and its npu3 a later architecture. Throws
// ErrorCode::unsupported.
const Device& identify_device(std::string_view xrt_name);

}  // namespace xdna_gemm::npu
