#include "gemm/inspect_xclbin.hpp"

#include <nlohmann/json.hpp>

#include "xdna_gemm/xclbin.hpp"

namespace xdna_gemm::cli {
namespace {

using Json = nlohmann::ordered_json;

Json reading_json(const KernelReading& reading) {
  const auto sizes = [](Shape shape) { return Json{shape.m, shape.k, shape.n}; };
  return {{"tile", sizes(reading.tile)},
          {"vmac", sizes(reading.vmac)},
          {"b_layout", to_string(reading.b_layout)},
          {"c_layout", to_string(reading.c_layout)},
          {"input_bytes", reading.input_bytes},
          {"output_bytes", reading.output_bytes},
          {"dataflow", to_string(reading.dataflow)}};
}

// A field is null unless there are readings and they agree on it.
Json agreed_fields(const std::vector<KernelReading>& readings) {
  Json agreed = reading_json(readings.empty() ? KernelReading{} : readings.front());
  for (auto& [name, value] : agreed.get_ref<Json::object_t&>()) {
    const auto differs = [&](const KernelReading& reading) { return reading_json(reading)[name] != value; };
    if (readings.empty() || std::ranges::any_of(readings, differs)) value = nullptr;
  }
  return agreed;
}

Json channels_json(const std::vector<ShimChannel>& channels) {
  Json list = Json::array();
  for (const ShimChannel& channel : channels)
    list.push_back({{"shim", channel.column}, {"channel", channel.index}});
  return list;
}

void print_json(const Xclbin& xclbin) {
  const bool is_gemm = !xclbin.readings.empty();
  Json json{{"version", inspect_json_version},
            {"kind", "xclbin"},
            {"passed", is_gemm},
            {"why_not_gemm", is_gemm ? Json() : Json(xclbin.why_not_gemm)},
            {"partition_columns", xclbin.partition_columns},
            {"cores", xclbin.cores},
            {"columns", is_gemm ? Json(xclbin.columns) : Json()},
            {"c_buffers", is_gemm ? Json(xclbin.c_buffers) : Json()}};
  json.update(agreed_fields(xclbin.readings));
  json["readings"] = Json::array();
  for (const KernelReading& reading : xclbin.readings) json["readings"].push_back(reading_json(reading));
  json["routes"] = {
      {"A", channels_json(xclbin.a)}, {"B", channels_json(xclbin.b)}, {"C", channels_json(xclbin.c)}};
  json["slots"] = Json::array();
  for (const SlotRoute& route : xclbin.slots) {
    json["slots"].push_back({{"column", route.fill.column},
                             {"fill_channel", route.fill.index},
                             {"drain_channel", route.drain.index}});
  }
  fmt::print("{}\n", json.dump(2));
}

void print_text(const Xclbin& xclbin) {
  fmt::print("xclbin     a partition of {} columns, with programs on {} cores\n", xclbin.partition_columns,
             xclbin.cores);
  fmt::print("design     {}\n", to_string(xclbin));
  if (xclbin.readings.empty()) return;
  fmt::print("C buffers  {}\n", xclbin.c_buffers);
  for (std::size_t i = 0; i < xclbin.a.size(); ++i) fmt::print("A{:<9} from {}\n", i, to_string(xclbin.a[i]));
  for (std::size_t i = 0; i < xclbin.b.size(); ++i)
    fmt::print("column     B from {}, C to {}\n", to_string(xclbin.b[i]), to_string(xclbin.c[i]));
  for (const SlotRoute& route : xclbin.slots)
    fmt::print("slots      filled by {}, drained by {}\n", to_string(route.fill), to_string(route.drain));
  if (xclbin.readings.size() > 1)
    fmt::print(
        "\nThe alternatives set the DMAs alike. Only the cores' programs differ, and those are not read.\n");
}

}  // namespace

ExitStatus inspect_xclbin(const InspectCommand& command) {
  const Xclbin xclbin = read_xclbin(command.path);
  if (command.json) {
    print_json(xclbin);
  } else {
    print_text(xclbin);
  }
  return xclbin.readings.empty() ? ExitStatus::check_failed : ExitStatus::done;
}

}  // namespace xdna_gemm::cli
