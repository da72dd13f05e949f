// xdna-gemm inspect, of an instruction stream: what it does, and whether it keeps the device's limits.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "gemm/inspect_xclbin.hpp"
#include "gemm/streamed_json.hpp"
#include "xdna_gemm/lint.hpp"
#include "xdna_gemm/xclbin.hpp"

namespace xdna_gemm::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view transfer_row = "{:<16} {:>4} {:>3} {:>10}  {:<18} {:<22} {}";

std::string trimmed(const std::string& line) { return line.substr(0, line.find_last_not_of(' ') + 1); }

std::string transfer_line(const ShimTransfer& transfer) {
  const auto& [op, channel, task, descriptor, buffer, pattern, token_id, wait_op] = transfer;
  std::vector<std::string> notes;
  if (!pattern) notes.push_back(fmt::format("{} x {} words", task.repeats, descriptor.length));
  if (task.token) notes.emplace_back("token");
  if (descriptor.next) notes.push_back(fmt::format("then {}", *descriptor.next));
  if (descriptor.has_extras) notes.emplace_back("packets, locks or a starting iteration");
  return trimmed(fmt::format(
      transfer_row, to_string(channel), task.descriptor, buffer ? std::to_string(buffer->argument) : "-",
      buffer ? std::to_string(buffer->offset_bytes) : "-",
      pattern ? fmt::to_string(fmt::join(pattern->sizes, " ")) : "-",
      pattern ? fmt::to_string(fmt::join(pattern->strides, " ")) : "-", fmt::join(notes, ", ")));
}

// Its address is in the tile's own memory, and its repeats are those of the whole chain.
std::string transfer_line(const MemoryTransfer& transfer) {
  const auto& [op, channel, task, descriptor] = transfer;
  std::vector<std::string> notes;
  if (const auto& use = descriptor.acquire)
    notes.push_back(fmt::format("takes {} from lock {}", use->count, use->lock));
  if (const auto& use = descriptor.release)
    notes.push_back(fmt::format("gives {} to lock {}", use->count, use->lock));
  if (task.token) notes.emplace_back("token");
  if (descriptor.next) notes.push_back(fmt::format("then {}", *descriptor.next));
  if (descriptor.has_extras) notes.emplace_back("loops, padding, packets or an unusual lock");
  return trimmed(fmt::format(
      transfer_row, to_string(channel), task.descriptor, "-", descriptor.address_words * word_bytes,
      fmt::format("{} x {}", task.repeats, descriptor.length), "-", fmt::join(notes, ", ")));
}

void print_text(const InstructionStream& stream, const StreamReport& report) {
  const StreamHeader& header = stream.header;
  fmt::print("stream    version {}, {} ops, {} transfers, {} waits\n", to_string(header.version),
             stream.ops.size(), report.transfers.size(), report.wait_ops.size());
  fmt::print("device    {}, {} columns, {} rows\n",
             report.device != nullptr ? report.device->name : "unknown", header.columns, header.rows);
  for (const auto& [argument, bytes] : report.buffer_bytes) {
    fmt::print("buffer    argument {} needs {} bytes\n", argument, bytes);
  }

  std::multimap<std::size_t, std::string> lines;
  for (const ShimTransfer& transfer : report.transfers) lines.emplace(transfer.op, transfer_line(transfer));
  for (const MemoryTransfer& transfer : report.memory_transfers)
    lines.emplace(transfer.op, transfer_line(transfer));
  for (const std::size_t op : report.wait_ops) lines.emplace(op, to_string(stream.ops[op]));
  for (const std::size_t op : report.other_ops) lines.emplace(op, to_string(stream.ops[op]));
  fmt::print(
      "\n{:>6}  {}\n", "op",
      fmt::format(transfer_row, "channel", "desc", "arg", "at byte", "sizes", "strides in words", "notes"));
  for (const auto& [op, line] : lines) fmt::print("{:>6}  {}\n", op, line);

  fmt::print("\n");
  for (const Finding& finding : report.findings) fmt::print("{}\n", to_string(finding));
  fmt::print("{} finding{}\n", report.findings.size(), report.findings.size() == 1 ? "" : "s");
}

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json transfer_json(const ShimTransfer& transfer) {
  const auto& [op, channel, task, descriptor, buffer, pattern, token_id, wait_op] = transfer;
  return {{"op", op},
          {"shim", channel.column},
          {"direction", channel.direction == Direction::to_host ? "write" : "read"},
          {"channel", channel.index},
          {"descriptor", task.descriptor},
          {"next_descriptor", or_null(descriptor.next)},
          {"argument", buffer ? Json(buffer->argument) : Json()},
          {"offset_bytes", buffer ? Json(buffer->offset_bytes) : Json()},
          {"repeats", task.repeats},
          {"length_words", descriptor.length},
          {"sizes", pattern ? Json(pattern->sizes) : Json()},
          {"strides_words", pattern ? Json(pattern->strides) : Json()},
          {"token", task.token},
          {"token_id", or_null(token_id)},
          {"wait_op", or_null(wait_op)}};
}

Json memory_transfer_json(const MemoryTransfer& transfer) {
  const auto& [op, channel, task, descriptor] = transfer;
  const auto lock_json = [](const std::optional<LockUse>& use) {
    return use ? Json{{"lock", use->lock}, {"count", use->count}} : Json();
  };
  return {{"op", op},
          {"column", channel.column},
          {"direction", channel.fills ? "write" : "read"},
          {"channel", channel.index},
          {"descriptor", task.descriptor},
          {"next_descriptor", or_null(descriptor.next)},
          {"address_bytes", descriptor.address_words * word_bytes},
          {"repeats", task.repeats},
          {"length_words", descriptor.length},
          {"acquire", lock_json(descriptor.acquire)},
          {"release", lock_json(descriptor.release)},
          {"token", task.token}};
}

void print_json(const InstructionStream& stream, const StreamReport& report) {
  StreamedJson out(Json{{"version", inspect_json_version},
                        {"kind", "stream"},
                        {"passed", report.findings.empty()},
                        {"stream_version", to_string(stream.header.version)},
                        {"device", report.device != nullptr ? Json(report.device->name) : Json()},
                        {"columns", stream.header.columns},
                        {"rows", stream.header.rows},
                        {"op_count", stream.ops.size()}});
  const auto op_json = [&](std::size_t op) { return Json{{"op", op}, {"text", to_string(stream.ops[op])}}; };
  out.list("buffers", report.buffer_bytes,
           [](const auto& buffer) { return Json{{"argument", buffer.first}, {"bytes", buffer.second}}; });
  out.list("transfers", report.transfers, transfer_json);
  out.list("memory_transfers", report.memory_transfers, memory_transfer_json);
  out.list("waits", report.wait_ops, op_json);
  out.list("other_ops", report.other_ops, op_json);
  out.list("findings", report.findings, [](const Finding& finding) {
    return Json{{"rule", to_string(finding.rule)}, {"op", or_null(finding.op)}, {"message", finding.message}};
  });
  out.close();
  fmt::print("\n");
}

}  // namespace

ExitStatus execute(const InspectCommand& command) {
  if (is_xclbin(command.path)) return inspect_xclbin(command);
  const InstructionStream stream = decode_stream(read_stream_file(command.path));
  const StreamReport report = lint_stream(stream);
  (command.json ? print_json : print_text)(stream, report);
  return report.findings.empty() ? ExitStatus::done : ExitStatus::check_failed;
}

}  // namespace xdna_gemm::cli
