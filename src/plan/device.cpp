#include "xdna_gemm/device.hpp"

#include "src/base/names.hpp"
#include "src/plan/named_rows.hpp"

namespace xdna_gemm {
namespace {

constexpr std::array known_devices{npu1, npu2};
constexpr EnumNames<Capability, 2> capability_names{"capability", {"bf16_matmul", "bfp16_matmul"}};
constexpr EnumNames<Support, 3> support_names{"support", {"absent", "emulated", "native"}};

}  // namespace

std::span<const Device> devices() { return known_devices; }
const Device& find_device(std::string_view name) { return find_named_row(known_devices, "device", name); }

std::string_view to_string(Capability capability) { return capability_names.name(capability); }
std::string_view to_string(Support support) { return support_names.name(support); }

}  // namespace xdna_gemm
