#include <algorithm>
#include <array>

#include "src/base/names.hpp"
#include "support/number.hpp"
#include "xdna_gemm/named_options.hpp"
#include "xdna_gemm/verify.hpp"

namespace xdna_gemm {
namespace {

template <auto field, auto parse>
constexpr DesignOption option(std::string_view name, DesignOption::Scope scope, std::string_view help) {
  using Value = std::remove_cvref_t<decltype(Design{}.*field)>;
  using enum DesignOption::Type;
  const auto get = [](const Design& design) -> std::string {
    if constexpr (std::is_same_v<Value, Device>) {
      return std::string(design.device.name);
    } else {
      using std::to_string;
      return std::string(to_string(design.*field));
    }
  };
  return {name,  std::is_same_v<Value, int> ? number : std::is_same_v<Value, Shape> ? shape : word,
          scope, help,
          get,   [](Design& design, std::string_view text) { design.*field = parse(text); }};
}

using enum DesignOption::Scope;

constexpr std::array option_table{
    option<&Design::device, find_device>("device", arithmetic,
                                         "npu1 or npu2; by default the first that has the format"),
    option<&Design::tile, parse_shape>("tile", geometry, "What one core multiplies at a time"),
    option<&Design::columns, parse_number<int>>(
        "columns", geometry, "Columns of cores: 1, 2, 4 or 8; by default all that the device has"),
    option<&Design::format, parse_format>("format", arithmetic,
                                          "bf16 (the default), bfp16, or f32 as a CPU-only baseline"),
    option<&Design::b_layout, parse_b_layout>("b_layout", geometry,
                                              "How B lies in the NPU's buffer: col or row"),
    option<&Design::c_buffers, parse_number<int>>("c_buffers", geometry,
                                                  "C tiles on each core: 2, or 1 to fit a larger tile"),
    option<&Design::rounding, parse_rounding>("rounding", arithmetic,
                                              "How bfp16 is rounded: ties_to_even (the default) or floor"),
    option<&Design::dataflow, parse_dataflow>("dataflow", geometry,
                                              "How data moves through the array: plain, or fused for bfp16"),
};

Design unchecked_design(const DesignFlags& flags) {
  const auto& name = flags.name;
  const auto& given = flags.given;
  const auto apply = [&](Design& design, DesignOption::Scope scope) {
    bool any = false;
    for (const DesignOption& each : option_table) {
      const auto text = given.find(each.name);
      if (each.scope != scope || text == given.end()) continue;
      any = true;
      try {
        each.set(design, text->second);
      } catch (const Error& error) {
        if (each.type != DesignOption::Type::number) throw;  // the others' messages name what they read
        fail(error.code(), "the option {}: {}", each.name, error.what());
      }
    }
    return any;
  };
  for (const auto& [key, text] : given) {
    if (std::ranges::count(option_table, key, &DesignOption::name) == 0)
      fail(ErrorCode::invalid_argument, "a design has no option '{}'", key);
  }
  Design asked;
  apply(asked, arithmetic);
  const bool has_geometry = apply(asked, geometry);
  const bool has_device = given.contains("device");
  const Device device = has_device ? asked.device : Design{.format = asked.format}.device;

  const bool is_fast = name ? EnumNames<bool, 2>{"design", {"paper", "fast"}}.parse(*name)
                            : asked.dataflow == Dataflow::fused ||
                                  (!has_geometry && (has_device || asked.format == Format::bfp16));
  Design chosen =
      is_fast ? fast_design(device, asked.format) : Design{.device = device, .format = asked.format};
  apply(chosen, arithmetic);
  apply(chosen, geometry);
  return chosen;
}

}  // namespace

std::span<const DesignOption> design_options() { return option_table; }

Design DesignFlags::design() const {
  const Design chosen = unchecked_design(*this);
  if (chosen.format != Format::f32) check_design(chosen);
  return chosen;
}

Design reference_design(const DesignFlags& flags) {
  const Design chosen = unchecked_design(flags);
  check_reference_design(chosen);
  return chosen;
}

}  // namespace xdna_gemm
