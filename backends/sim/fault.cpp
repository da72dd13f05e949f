#include "backends/sim/fault.hpp"

#include "src/base/names.hpp"

namespace xdna_gemm {
namespace {

constexpr EnumNames<FaultKind, 11> fault_names{
    "fault",
    {"out_of_bounds", "queue_overflow", "descriptor_in_use", "endless_wait", "parameter_mismatch",
     "data_left_over", "overlapping_writes", "too_much_traffic", "unsupported_op", "lock_overflow",
     "slot_race"}};

}  // namespace

std::string_view to_string(FaultKind kind) { return fault_names.name(kind); }

DeviceFault::DeviceFault(const Fault& fault, std::string_view cause)
    : Error(ErrorCode::device_fault, fmt::format("{} at op {}, tile ({}, {}): {}", to_string(fault.kind),
                                                 fault.op, fault.column, fault.row, cause)),
      fault_(fault) {}

}  // namespace xdna_gemm
