#include "xdna_gemm/format.hpp"

#include "src/base/names.hpp"

namespace xdna_gemm {
namespace {

constexpr EnumNames<Format, 3> format_names{"format", {"bf16", "bfp16", "f32"}};
constexpr EnumNames<Rounding, 2> rounding_names{"rounding", {"ties_to_even", "floor"}};

}  // namespace

std::string_view to_string(Rounding rounding) { return rounding_names.name(rounding); }
Rounding parse_rounding(std::string_view name) { return rounding_names.parse(name); }
std::string_view to_string(Format format) { return format_names.name(format); }
Format parse_format(std::string_view name) { return format_names.parse(name); }

}  // namespace xdna_gemm
