// xdna-gemm bundle: a bundle from an xclbin and streams that were built elsewhere. The files say what they
// are for, and everything is checked before anything is written.
#include <cmath>
#include <filesystem>
#include <set>

#include "gemm/commands.hpp"
#include "xdna_gemm/arithmetic.hpp"
#include "xdna_gemm/file.hpp"
#include "xdna_gemm/lint.hpp"
#include "xdna_gemm/manifest.hpp"
#include "xdna_gemm/xclbin.hpp"

namespace xdna_gemm::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view imported_version = "built elsewhere";

struct GivenStream {
  std::string path;
  std::vector<std::uint32_t> words;
  const Device* device = nullptr;
  Shape launch;
};

Index reach_bytes(const StreamReport& report, Operand operand) {
  const auto found = report.buffer_bytes.find(static_cast<std::uint32_t>(operand));
  if (found == report.buffer_bytes.end())
    fail(ErrorCode::bad_file, "it moves no {}, so it is no GEMM", to_string(operand));
  return found->second;
}

// A launch reaches the last byte of A and of B, and writes each element of C once, whatever the pitch of its
// rows. Three areas fix three sides. Only a fused stream has tasks for the memory tiles, and B in blocks.
Shape launch_of(const StreamReport& report) {
  const auto bytes = [&](Operand operand) { return static_cast<double>(reach_bytes(report, operand)); };
  const double mk = bytes(Operand::a) / element_bytes(Operand::a);
  const double kn = report.memory_transfers.empty() ? bytes(Operand::b) / element_bytes(Operand::b)
                                                    : bytes(Operand::b) / bfp16_block_bytes * group_size;
  double mn = 0;
  for (const ShimTransfer& transfer : report.transfers) {
    if (transfer.channel.direction == Direction::to_host)
      mn += static_cast<double>(transfer.task.repeats * transfer.descriptor.length);
  }
  if (mn == 0) fail(ErrorCode::bad_file, "it moves no C, so it is no GEMM");
  const double m = std::sqrt(mk * mn / kn);
  return {std::llround(m), std::llround(mk / m), std::llround(mn / m)};
}

template <class Call>
auto blaming(const std::string& path, const Call& call) {
  try {
    return call();
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", path, error.what());
  }
}

GivenStream read_given_stream(const std::string& path) {
  std::vector<std::uint32_t> words = read_stream_file(path);
  return blaming(path, [&] {
    const StreamReport report = lint_stream(decode_stream(words));
    if (report.device == nullptr) fail(ErrorCode::bad_file, "it is for no NPU that this release knows");
    return GivenStream{path, std::move(words), report.device, launch_of(report)};
  });
}

std::vector<Design> designs_held(const Xclbin& xclbin, const Device& device, const BundleCommand& command) {
  std::vector<Design> designs;
  for (const KernelReading& reading : xclbin.readings) {
    if (reading.c_layout != BLayout::row || reading.input_bytes != element_bytes(Operand::a) ||
        reading.output_bytes != element_bytes(Operand::c) ||
        (command.b_layout && parse_b_layout(*command.b_layout) != reading.b_layout)) {
      continue;
    }
    for (const Format format : {Format::bf16, Format::bfp16}) {
      if (device.kernel(required_capability(format)).vmac != reading.vmac) continue;
      designs.push_back({device, reading.tile, xclbin.columns, format, reading.b_layout, xclbin.c_buffers,
                         parse_rounding(command.rounding), reading.dataflow});
    }
  }
  if (designs.empty()) {
    fail(ErrorCode::bad_file, "{} holds {}, which is no GEMM for {} from bf16 to row-major f32{}",
         command.xclbin_path, to_string(xclbin), device.name,
         command.b_layout ? " with that --b-layout" : "");
  }
  return designs;
}

// Returns whether the cores have runtime parameters.
bool check_streams(const std::vector<GivenStream>& streams, const Xclbin& xclbin, const Design& design) {
  check_design(design);
  check_xclbin(xclbin, design);
  std::optional<Placement> first;
  std::set<Shape> launches;
  for (const GivenStream& stream : streams) {
    blaming(stream.path, [&] {
      if (!launches.insert(stream.launch).second)
        fail(ErrorCode::invalid_argument, "another stream is for {} too: give one of them",
             to_string(stream.launch));
      const Placement placement = learn_placement(stream.words, stream.launch, design);
      check_routes(xclbin, placement);
      if (!first) first = placement;
      if (!same_cores(placement, *first)) {
        fail(ErrorCode::bad_file,
             "it was compiled for other cores than {}: give streams that share the xclbin",
             streams.front().path);
      }
    });
  }
  return !first->cores.empty();
}

// Where the xclbin leaves B's layout open, the streams usually settle it.
std::pair<Design, bool> choose_design(const std::vector<GivenStream>& streams, const Xclbin& xclbin,
                                      const BundleCommand& command) {
  std::vector<std::pair<Design, bool>> fitting;
  std::exception_ptr refusal;
  for (const Design& design : designs_held(xclbin, *streams.front().device, command)) {
    try {
      fitting.emplace_back(design, check_streams(streams, xclbin, design));
    } catch (const Error&) {
      refusal = std::current_exception();
    }
  }
  if (fitting.empty()) std::rethrow_exception(refusal);
  if (fitting.size() > 1) {
    fail(ErrorCode::invalid_argument,
         "the files suit both {} and {}: give --b-layout, or a stream of a larger shape",
         to_string(fitting[0].first), to_string(fitting[1].first));
  }
  return fitting.front();
}

void check_may_write(const fs::path& folder) {
  const fs::path file = folder / manifest_file_name;
  if (fs::exists(file) && read_manifest(file).toolchain_version != imported_version) {
    fail(ErrorCode::invalid_argument, "{} is not from this command, and would be lost: name another folder",
         file.string());
  }
}

// The hash is in the name, so that no file is replaced which an earlier manifest in the folder relies on.
Artefact store(const fs::path& source, const fs::path& folder, std::string_view stem,
               std::string_view extension) {
  constexpr std::size_t name_digits = 16;
  const std::string sha256 = hash_artefact(source).sha256;
  const fs::path copy = folder / fmt::format("{}-{}{}", stem, sha256.substr(0, name_digits), extension);
  write_file(copy, read_file(source, max_xclbin_bytes));
  return hash_artefact(copy);
}

}  // namespace

ExitStatus execute(const BundleCommand& command) {
  const Xclbin xclbin = read_xclbin(command.xclbin_path);
  std::vector<GivenStream> streams;
  streams.reserve(command.stream_paths.size());
  for (const std::string& path : command.stream_paths) streams.push_back(read_given_stream(path));
  const auto [design, has_parameters] = choose_design(streams, xclbin, command);
  if (command.rearms_barrier && !has_parameters)
    fail(ErrorCode::invalid_argument,
         "these cores have their loop counts compiled in: drop --rearms-barrier");

  Manifest manifest{
      .toolchain = has_parameters ? Toolchain::iron : Toolchain::whole_array,
      .toolchain_version = std::string(imported_version),
      .families = {{.name = "wide", .design = design, .rearms_barrier = command.rearms_barrier}}};
  const fs::path folder = command.output_path;
  check_may_write(folder);
  fs::create_directories(folder);

  Family& family = manifest.families.front();
  for (const GivenStream& stream : streams) {
    const Shape launch = stream.launch;
    family.problems.push_back(
        {.shape = launch, .padded = launch, .launches = make_plan(launch, design).launches});
    family.builds.push_back({launch, store(stream.path, folder, to_string(launch), ".bin")});
  }
  (has_parameters ? family.xclbin : family.builds.front().xclbin) =
      store(command.xclbin_path, folder, "gemm", ".xclbin");
  write_manifest(folder, manifest);

  if (command.json) {
    fmt::print("{}", to_json(manifest));
  } else {
    fmt::print("wrote {}\n{}\n", (folder / manifest_file_name).string(), to_string(design));
    for (const GivenStream& stream : streams)
      fmt::print("  {} from {}\n", to_string(stream.launch), stream.path);
  }
  return ExitStatus::done;
}

}  // namespace xdna_gemm::cli
