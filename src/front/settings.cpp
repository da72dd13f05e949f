#include "src/front/settings.hpp"

#include "src/runtime/threads.hpp"
#include "support/cgroup.hpp"
#include "support/fail.hpp"
#include "support/number.hpp"
#include "xdna_gemm/family.hpp"

namespace xdna_gemm::detail {
namespace {

void check_fraction(double share) {
  if (share >= 0 && share <= 1) return;
  fail(ErrorCode::invalid_argument, "the NPU's share is {}, but must be from 0 to 1, or auto", share);
}

// The manifest's design replaces the caller's, so the caller must not have asked for other numerics.
void check_agreement(const Design& asked, const Design& stored) {
  const Design usual;
  const auto clashes = [&](auto member) {
    return asked.*member != usual.*member && asked.*member != stored.*member;
  };
  if (clashes(&Design::format) || clashes(&Design::rounding) || clashes(&Design::device)) {
    fail(ErrorCode::invalid_argument,
         "the manifest is for {}, and cannot run {} on {}: leave out the design, or write another manifest",
         to_string(stored), to_string(asked.format), asked.device.name);
  }
}

void check_share(double share, Backend backend) {
  if (share == automatic_share) return;
  check_fraction(share);
  if (backend == Backend::cpu && share > 0) {
    fail(ErrorCode::invalid_argument,
         "the cpu backend has no NPU to give a share to: give a manifest, or choose exact or sim");
  }
}

void adopt_manifest(const ContextOptions& options, Settings& settings) {
  settings.manifest = std::make_shared<Manifest>(read_manifest(options.manifest));
  settings.family_selection = family_selection(options.family);
  const FamilyChooser chooser(*settings.manifest, settings.family_selection);
  settings.design = settings.manifest->families[chooser.first_enabled()].design;
  check_agreement(options.design, settings.design);
}

}  // namespace

Settings resolve(const ContextOptions& options) {
  const bool has_manifest = !options.manifest.empty();
  if (!has_manifest && !options.family.empty()) {
    fail(ErrorCode::invalid_argument, "the family '{}' was asked for without a manifest: give one",
         options.family);
  }
  Settings settings{.backend = options.backend.value_or(has_manifest ? Backend::automatic : Backend::cpu),
                    .reason = options.backend ? "it was asked for" : "it is the default without a manifest",
                    .design = options.design,
                    .threads = resolve_threads(options.threads),
                    .target = find_target(options.cpu_target),
                    .npu_share = options.npu_share};
  if (options.npu_share) check_share(*options.npu_share, settings.backend);
  if (has_manifest) adopt_manifest(options, settings);
  static const auto default_cache_bytes = static_cast<std::size_t>(memory_limit_bytes() / 4);
  settings.cache =
      std::make_shared<OperandCache>(options.cache_bytes.value_or(default_cache_bytes), settings.threads,
                                     settings.backend == Backend::exact || settings.backend == Backend::sim);
  return settings;
}

}  // namespace xdna_gemm::detail

double xdna_gemm::parse_npu_share(std::string_view text) {
  if (text == "auto") return automatic_share;
  double share = 0;
  try {
    share = parse_number<double>(text);
  } catch (const Error& error) {
    fail(error.code(), "the NPU's share must be from 0 to 1, or auto: {}", error.what());
  }
  detail::check_fraction(share);
  return share;
}
