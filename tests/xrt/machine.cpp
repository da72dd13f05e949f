#include "tests/xrt/machine.hpp"

#include <doctest/doctest.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "tests/xrt/stand_in/pdi.hpp"
#include "xdna_gemm/file.hpp"
#include "xdna_gemm/stream.hpp"

namespace xdna_gemm::test {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view pci_address = "0000:c5:00.1";
const fs::path sysfs_device = fs::path("sys/devices/stand-in") / pci_address;

// The kernel and memory banks that IRON's xclbins declare.
constexpr std::string_view kernel_json = R"({"ps-kernels": {"kernels": [{
  "name": "MLIR_AIE", "type": "dpu", "instances": [{"name": "MLIRAIE"}],
  "extended-data": {"subtype": "DPU", "functional": "0", "dpu_kernel_id": "0x901"},
  "arguments": [
    {"name": "opcode", "type": "uint64_t", "offset": "0x00", "address-qualifier": "SCALAR"},
    {"name": "instr", "type": "char *", "offset": "0x08", "address-qualifier": "GLOBAL", "memory-connection": "SRAM"},
    {"name": "ninstr", "type": "uint32_t", "offset": "0x10", "address-qualifier": "SCALAR"},
    {"name": "bo0", "type": "void*", "offset": "0x14", "address-qualifier": "GLOBAL", "memory-connection": "HOST"},
    {"name": "bo1", "type": "void*", "offset": "0x1c", "address-qualifier": "GLOBAL", "memory-connection": "HOST"},
    {"name": "bo2", "type": "void*", "offset": "0x24", "address-qualifier": "GLOBAL", "memory-connection": "HOST"},
    {"name": "bo3", "type": "void*", "offset": "0x2c", "address-qualifier": "GLOBAL", "memory-connection": "HOST"},
    {"name": "bo4", "type": "void*", "offset": "0x34", "address-qualifier": "GLOBAL", "memory-connection": "HOST"}
  ]}]}})";

constexpr std::string_view banks_json = R"({"mem_topology": {"m_count": "2", "m_mem_data": [
  {"m_tag": "HOST", "m_type": "MEM_DRAM", "m_used": "1", "m_sizeKB": "0x10000", "m_base_address": "0x4000000"},
  {"m_tag": "SRAM", "m_type": "MEM_DRAM", "m_used": "1", "m_sizeKB": "0xc000", "m_base_address": "0x4000000"}]}})";

constexpr std::string_view partition_json = R"({{"aie_partition": {{
  "name": "QoS", "operations_per_cycle": "2048", "inference_fingerprint": "0", "pre_post_fingerprint": "0",
  "partition": {{"column_width": {}, "start_columns": [0]}},
  "PDIs": [{{"uuid": "00000000-0000-0000-0000-000000000001", "file_name": "./array.pdi", "cdo_groups": [
    {{"name": "DPU", "type": "PRIMARY", "pdi_id": "0x01", "dpu_kernel_ids": ["0x901"], "pre_cdo_groups": ["0xC1"]}}]}}]}}}})";

}  // namespace

Artefact write_xclbin(const fs::path& path, const SimulatorOptions& array) {
  const ScratchFolder parts;
  parts.file("array.pdi", make_pdi(array.design, *array.placement) + stand_in::write_pdi(array));
  parts.file("kernel.json", kernel_json);
  parts.file("banks.json", banks_json);
  parts.file("partition.json", fmt::format(partition_json, array.placement->partition_columns));
  run_xrt_tool("xclbinutil",
               {"--add-replace-section", "MEM_TOPOLOGY:JSON:banks.json", "--add-kernel", "kernel.json",
                "--add-replace-section", "AIE_PARTITION:JSON:partition.json", "--output", path},
               parts.path());
  return hash_artefact(path);
}

Machine::Machine(const Device& device) : panel_(stand_in::map_panel(folder_.path())) {
  *panel_ = {.device = static_cast<int>(std::ranges::find(devices(), device) - devices().begin()),
             .free_contexts = device.driver.hardware_contexts};
  const fs::path sysfs = folder_.path() / sysfs_device;
  for (const fs::path& path : {sysfs / "accel/accel0", folder_ / "dev/accel", folder_ / "sys/module/amdxdna"})
    fs::create_directories(path);
  for (const char* list : {"sys/bus/pci/devices", "sys/bus/pci/drivers/amdxdna"}) {
    fs::create_directories(folder_ / list);
    fs::create_directory_symlink(sysfs, folder_ / list / pci_address);
  }
  write_file(sysfs / "vendor", "0x1022\n");
  write_file(sysfs / "device", device == npu1 ? "0x1502\n" : "0x17f0\n");
  write_file(sysfs / "fw_version", "1.5.2.380\n");
  fs::create_directory(sysfs / "iommu_group");
  write_file(sysfs / "revision", "0x00\n");
  write_file(sysfs / "device_type", "0\n");
  rename_device(device.driver.names.front());
  folder_.file("dev/accel/accel0", "");
  setenv(stand_in::folder_variable, fs::canonical(folder_.path()).c_str(), 1);
}

Machine::~Machine() {
  CHECK(panel_->misuses == 0);
  CHECK(panel_->contexts_open == 0);
  CHECK(panel_->buffer_bytes == 0);
}

void Machine::rename_device(std::string_view name) const {
  write_file(folder_.path() / sysfs_device / "vbnv", fmt::format("{}\n", name));
}

void Machine::remove_device() const {
  for (const char* tree : {"sys", "dev"}) fs::remove_all(folder_ / tree);
}

void Machine::fail_to_start_firmware() const {
  fs::remove(folder_ / "sys/bus/pci/drivers/amdxdna" / pci_address);
  for (const fs::path& made_by_driver : {folder_ / "dev", folder_.path() / sysfs_device / "accel",
                                         folder_.path() / sysfs_device / "fw_version"})
    fs::remove_all(made_by_driver);
}

void Machine::switch_iommu_off() const {
  fs::remove(folder_.path() / sysfs_device / "iommu_group");
  fs::remove(folder_ / "dev/accel/accel0");  // the real one is there, and cannot be opened
}

void Machine::fail_after(Index good_runs, stand_in::Failure failure, Index bad_runs) const {
  panel_->failure = failure;
  panel_->first_failing_run = panel_->runs + good_runs;
  panel_->failing_runs = bad_runs;
}

Manifest manifest_for(const std::vector<Shape>& shapes, const ManifestOptions& options) {
  std::vector<ProblemRequest> requests;
  requests.reserve(shapes.size());
  for (const Shape shape : shapes) requests.push_back({shape, {{"test"}}});
  return make_manifest(requests, options);
}

Bundle::Bundle(Manifest unbuilt, const BuildOptions& options) : manifest_(std::move(unbuilt)) {
  const bool shares_xclbin = !compiles_each_shape(manifest_.toolchain);
  int xclbins = 0;
  for (Family& family : manifest_.families) {
    SimulatorOptions array{.design = family.design, .rearms_barrier = options.rearms_barrier};
    if (shares_xclbin) {
      array.placement = compiler_placement(family.design, xclbins++);
      family.xclbin = write_xclbin(folder_ / (family.name + ".xclbin"), array);
      family.rearms_barrier = options.claims_to_rearm_barrier;
    }
    for (const Shape launch : launch_shapes(family)) {
      const std::string name = fmt::format("{}-{}", family.name, to_string(launch));
      BuiltLaunch& built = family.builds.emplace_back(BuiltLaunch{.launch = launch});
      if (!shares_xclbin) {
        array.placement = compiler_placement(family.design, xclbins++);
        array.placement->cores.clear();
        array.placement->only_launch = launch;
        built.xclbin = write_xclbin(folder_ / (name + ".xclbin"), array);
      }
      write_stream_file(folder_ / (name + ".bin"), encode_stream(launch, family.design, *array.placement));
      built.stream = hash_artefact(folder_ / (name + ".bin"));
    }
  }
  manifest_.toolchain_version = "stand-in";
  write_manifest(path(), manifest_);
}

Context Bundle::open(Backend backend) const { return Context({.backend = backend, .manifest = path()}); }

void Bundle::replace(const Artefact& artefact, std::string_view contents) {
  const Artefact sealed = hash_artefact(folder_.file(artefact.file, contents));
  for (Family& family : manifest_.families) {
    if (family.xclbin && family.xclbin->file == sealed.file) family.xclbin = sealed;
    for (BuiltLaunch& built : family.builds) {
      if (built.stream.file == sealed.file) built.stream = sealed;
    }
  }
  write_manifest(path(), manifest_);
}

std::string run_xrt_tool(const std::string& name, const std::vector<std::string>& arguments,
                         const fs::path& folder) {
  std::vector<std::string> command{XRT_LOADER, "--library-path", XRT_LIBRARIES, XRT_ROOT "/usr/bin/" + name};
  command.insert(command.end(), arguments.begin(), arguments.end());
  const Outcome outcome = run_process(command, folder);
  REQUIRE_MESSAGE(outcome.status == 0, name, ": ", outcome.out, outcome.err);
  return outcome.out;
}

Outcome run_on_machine(const std::string& program, const std::vector<std::string>& arguments,
                       const fs::path& folder) {
  std::vector<std::string> command{WITH_STAND_IN, program};
  command.insert(command.end(), arguments.begin(), arguments.end());
  return run_process(command, folder);
}

}  // namespace xdna_gemm::test
