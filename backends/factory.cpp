#include "backends/cpu/cpu_engine.hpp"
#include "backends/exact/exact_engine.hpp"
#include "backends/shared/shared_engine.hpp"
#include "backends/sim/sim_driver.hpp"
#include "backends/staged/staged_engine.hpp"
#include "backends/xrt/driver.hpp"
#include "backends/xrt/system.hpp"
#include "src/front/engine.hpp"
#include "support/fail.hpp"

namespace xdna_gemm::detail {
namespace {

std::shared_ptr<Engine> make_xrt_engine(Settings settings) {
  if (!settings.manifest) {
    fail(
        ErrorCode::unsupported,
        "the NPU needs a bundle: write one with `xdna-gemm manifest`, build it, and give it as the manifest");
  }
  check_bundle_designs(*settings.manifest);
  auto [name, driver] = npu::open_device();
  const Device& found = npu::identify_device(name);
  if (found.name != settings.design.device.name) {
    fail(ErrorCode::unsupported,
         "the bundle is for {}, but this NPU ({}) is {}: write the manifest with --device {} and build it",
         settings.design.device.name, name, found.name, found.name);
  }
  settings.backend = Backend::xrt;
  settings.reason =
      fmt::format("{} passed the bundle's known-answer tests, on {} with firmware {}", name,
                  npu::kernel_version(), npu::firmware_version().value_or("of unknown version"));
  return staged::make_engine(settings, std::move(driver));
}

std::shared_ptr<Engine> make_sim_engine(Settings settings) {
  if (settings.manifest && settings.manifest->built()) {
    check_bundle_designs(*settings.manifest);
    settings.reason += "; it runs the bundle's compiled streams, and encodes those of other shapes";
  } else if (settings.manifest) {
    settings.reason +=
        "; the manifest is not built, so it encodes every stream and no compiled stream is checked";
  }
  return staged::make_engine(settings, sim::make_driver(settings.target, settings.threads));
}

// A machine without a usable NPU falls back to the CPU. A damaged bundle is an error all the same.
std::shared_ptr<Engine> make_best_engine(Settings settings) {
  if (!settings.manifest) {
    settings.reason = "no manifest was given";
  } else if (!settings.manifest->built()) {
    settings.reason = "the manifest has not been built";
  } else {
    try {
      return make_xrt_engine(settings);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unsupported && error.code() != ErrorCode::device_fault) throw;
      settings.reason = error.what();
    }
  }
  settings.backend = Backend::cpu;
  return cpu::make_engine(settings);
}

std::shared_ptr<Engine> make_one_side(const Settings& settings) {
  switch (settings.backend) {
    case Backend::cpu:
      return cpu::make_engine(settings);
    case Backend::exact:
      return exact::make_engine(settings);
    case Backend::sim:
      return make_sim_engine(settings);
    case Backend::xrt:
      return make_xrt_engine(settings);
    case Backend::automatic:
      return make_best_engine(settings);
  }
  fail(ErrorCode::invalid_argument, "there is no backend number {}", static_cast<int>(settings.backend));
}

}  // namespace

std::shared_ptr<Engine> make_engine(const Settings& settings) {
  Settings alone = settings;
  alone.npu_share.reset();
  std::shared_ptr<Engine> engine = make_one_side(alone);
  if (!settings.npu_share || engine->settings.backend == Backend::cpu) return engine;
  return shared::make_engine(std::move(engine), *settings.npu_share);
}

}  // namespace xdna_gemm::detail
