#include "xdna_gemm/xclbin.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "src/dataflow/dataflow.hpp"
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

// A compiler does not look at a stream's ids before it chooses its FIFOs', so the two can silently collide.
void check_slot_route(const SlotRoute& route, const Placement& placement, Index pool_bytes) {
  const int column = route.fill.column;
  const auto place = std::ranges::find(placement.slots, column, &SlotPlacement::column);
  if (place == placement.slots.end() || place->fill.index != route.fill.index ||
      place->drain.index != route.drain.index) {
    fail(ErrorCode::bad_file, "the xclbin routes B through {} and {}, which the stream does not start",
         to_string(route.fill), to_string(route.drain));
  }
  const auto check_free = [&](std::string_view what, const auto& ids, const std::set<int>& taken) {
    const auto id = std::ranges::find_first_of(ids, taken);
    if (id == ids.end()) return;
    fail(ErrorCode::bad_file, "the stream uses {} {} of memory tile {}, which the xclbin gives to a FIFO",
         what, *id, column);
  };
  for (const SlotChannel& channel : {place->fill, place->drain}) {
    check_free("descriptor", channel.descriptors, route.taken_descriptors);
    check_free("lock", channel.locks, route.taken_locks);
  }
  for (const auto [offset, size] : route.taken_bytes) {
    if (offset + size <= place->pool_address || offset >= place->pool_address + pool_bytes) continue;
    fail(ErrorCode::bad_file,
         "the stream's pool, of {} bytes from {} in memory tile {}, overlaps the xclbin's FIFO at {}",
         pool_bytes, place->pool_address, column, offset);
  }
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
  const KernelReading wanted{design.tile,    core_kernel(design).vmac,  design.b_layout,
                             BLayout::row,   element_bytes(Operand::a), element_bytes(Operand::c),
                             design.dataflow};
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
  if (xclbin.slots.size() != placement.slots.size()) {
    fail(ErrorCode::bad_file, "the stream programs {} memory tiles, but the xclbin leaves {} to it",
         placement.slots.size(), xclbin.slots.size());
  }
  for (const SlotRoute& route : xclbin.slots)
    check_slot_route(route, placement, rules_of({.dataflow = xclbin.readings.at(0).dataflow}).pool_bytes);
}

std::string to_string(const Xclbin& xclbin) {
  if (xclbin.readings.empty()) return fmt::format("no whole-array GEMM ({})", xclbin.why_not_gemm);
  const KernelReading& first = xclbin.readings.front();
  return fmt::format(
      "{} column{}, tile {}, sub-tiles {}, {}-byte inputs, {}-byte output, {} B, {} C{}", xclbin.columns,
      xclbin.columns == 1 ? "" : "s", to_string(first.tile),
      alternatives(xclbin, [](const KernelReading& each) { return to_string(each.vmac); }), first.input_bytes,
      first.output_bytes,
      alternatives(xclbin, [](const KernelReading& each) { return layout_words(each.b_layout); }),
      alternatives(xclbin, [](const KernelReading& each) { return layout_words(each.c_layout); }),
      first.dataflow == Dataflow::plain ? "" : fmt::format(", the {} dataflow", to_string(first.dataflow)));
}

}  // namespace xdna_gemm
