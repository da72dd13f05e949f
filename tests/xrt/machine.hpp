// A laptop with an NPU, as XRT sees one through the stand-in driver, and bundles to run on it.
#pragma once

#include <string>
#include <vector>

#include "tests/support/process.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/support/xclbin_writer.hpp"
#include "tests/xrt/stand_in/panel.hpp"
#include "xdna_gemm/context.hpp"
#include "xdna_gemm/manifest.hpp"
#include "xdna_gemm/simulator.hpp"

namespace xdna_gemm::test {

// The NPU of this process and its children, until it is destroyed. It then fails the test if the driver was
// misused, or if a context or a buffer is left. Make one at a time, before any Context.
class Machine {
 public:
  explicit Machine(const Device& device = npu1);
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine();

  stand_in::Panel& operator*() const { return *panel_; }
  stand_in::Panel* operator->() const { return panel_.get(); }

  void rename_device(std::string_view name) const;
  // XRT looks for devices once, so only a new process notices.
  void remove_device() const;
  void fail_to_start_firmware() const;
  void switch_iommu_off() const;
  // Lets `good_runs` more runs pass, and then fails `bad_runs`.
  void fail_after(Index good_runs, stand_in::Failure failure, Index bad_runs = 1) const;

 private:
  ScratchFolder folder_;
  std::shared_ptr<stand_in::Panel> panel_;
};

// Its block is 64x16x64, so that small problems have many tiles.
constexpr Design small_design(const Device& device = npu1) {
  return {.device = device, .tile = {16, 16, 16}};
}

Manifest manifest_for(const std::vector<Shape>& shapes, const ManifestOptions& options = {small_design()});

// By XRT's own xclbinutil. `array` must have a placement.
Artefact write_xclbin(const std::filesystem::path& path, const SimulatorOptions& array);

struct BuildOptions {
  bool rearms_barrier = true;           // what the cores do
  bool claims_to_rearm_barrier = true;  // what the manifest says
};

// A manifest, built and sealed in a folder of its own.
class Bundle {
 public:
  explicit Bundle(Manifest unbuilt, const BuildOptions& options = {});

  const Manifest& manifest() const { return manifest_; }
  const std::filesystem::path& path() const { return folder_.path(); }
  Context open(Backend backend = Backend::xrt) const;

  // Replaces a file and updates its hash, so that the bundle stays sealed.
  void replace(const Artefact& artefact, std::string_view contents);

 private:
  ScratchFolder folder_;
  Manifest manifest_;
};

// Runs one of the unpacked XRT's programs, which must succeed, and returns what it prints.
std::string run_xrt_tool(const std::string& name, const std::vector<std::string>& arguments,
                         const std::filesystem::path& folder);

// Runs one of this build's programs on the machine.
Outcome run_on_machine(const std::string& program, const std::vector<std::string>& arguments,
                       const std::filesystem::path& folder = ".");

}  // namespace xdna_gemm::test
