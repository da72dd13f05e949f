#include "xdna_gemm/xclbin.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "src/io/complaints.hpp"
#include "src/xclbin/find_gemm.hpp"
#include "src/xclbin/xclbin_file.hpp"

namespace xdna_gemm {
namespace {

bool starts_as_xclbin(const InputFile& file) {
  return file.size_bytes() >= xclbin::magic.size() && file.read(0, xclbin::magic.size()) == xclbin::magic;
}

// Every value that the readings give, such as "column-major or row-major".
template <class Describe>
std::string alternatives(const Xclbin& xclbin, Describe describe) {
  std::set<std::string> values;
  for (const KernelReading& reading : xclbin.readings) values.insert(describe(reading));
  return fmt::to_string(fmt::join(values, " or "));
}

std::string layout_words(BLayout layout) { return layout == BLayout::col ? "column-major" : "row-major"; }

std::string list(const std::vector<ShimChannel>& channels) {
  std::string text;
  for (const ShimChannel& channel : channels) text += (text.empty() ? "" : ", ") + to_string(channel);
  return text;
}

// The columns may be numbered in any order, so long as each one's B and C stay together.
std::set<std::pair<ShimChannel, ShimChannel>> columns_of(const std::vector<ShimChannel>& b,
                                                         const std::vector<ShimChannel>& c) {
  std::set<std::pair<ShimChannel, ShimChannel>> columns;
  for (std::size_t i = 0; i < std::min(b.size(), c.size()); ++i) columns.emplace(b[i], c[i]);
  return columns;
}

}  // namespace

bool is_xclbin(const std::filesystem::path& path) { return starts_as_xclbin(InputFile(path)); }

Xclbin read_xclbin(const std::filesystem::path& path) {
  const InputFile file(path);
  if (!starts_as_xclbin(file)) io::fail_wrong_kind(file, "an xclbin");
  file.check_size(max_xclbin_bytes);
  return parse_xclbin(file.read(0, file.size_bytes()), path);
}

Xclbin parse_xclbin(std::string_view contents, const std::filesystem::path& path) {
  if (!contents.starts_with(xclbin::magic)) io::fail_wrong_kind(path, contents, "an xclbin");
  return io::blame_file(path, [&] { return xclbin::find_gemm(xclbin::read_configuration(contents)); });
}

void check_xclbin(const Xclbin& xclbin, const Design& design) {
  const KernelReading wanted{design.tile,  core_kernel(design).vmac,  design.b_layout,
                             BLayout::row, element_bytes(Operand::a), element_bytes(Operand::c)};
  if (std::ranges::count(xclbin.readings, wanted) == 0 || xclbin.columns != design.columns ||
      std::ssize(xclbin.a) != design.a_streams()) {
    fail(ErrorCode::bad_file, "it holds {}, but {} needs {}", to_string(xclbin), design.device.name,
         to_string(Xclbin{.readings = {wanted}, .columns = design.columns}));
  }
  if (xclbin.partition_columns > design.device.columns) {
    fail(ErrorCode::bad_file, "its partition has {} columns, and {} has only {}", xclbin.partition_columns,
         design.device.name, design.device.columns);
  }
}

void check_routes(const Xclbin& xclbin, const Placement& placement) {
  if (xclbin.a != placement.a) {
    fail(ErrorCode::bad_file, "the stream sends A through {}, but the xclbin routes it from {}",
         list(placement.a), list(xclbin.a));
  }
  if (columns_of(xclbin.b, xclbin.c) != columns_of(placement.b, placement.c)) {
    fail(ErrorCode::bad_file, "the stream pairs B on {} with C on {}, but the xclbin routes {} to {}",
         list(placement.b), list(placement.c), list(xclbin.b), list(xclbin.c));
  }
}

std::string to_string(const Xclbin& xclbin) {
  if (xclbin.readings.empty()) return fmt::format("no whole-array GEMM ({})", xclbin.why_not_gemm);
  const KernelReading& first = xclbin.readings.front();
  return fmt::format(
      "{} column{}, tile {}, sub-tiles {}, {}-byte inputs, {}-byte output, {} B, {} C", xclbin.columns,
      xclbin.columns == 1 ? "" : "s", to_string(first.tile),
      alternatives(xclbin, [](const KernelReading& each) { return to_string(each.vmac); }), first.input_bytes,
      first.output_bytes,
      alternatives(xclbin, [](const KernelReading& each) { return layout_words(each.b_layout); }),
      alternatives(xclbin, [](const KernelReading& each) { return layout_words(each.c_layout); }));
}

}  // namespace xdna_gemm
