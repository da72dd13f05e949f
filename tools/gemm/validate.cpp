// xdna-gemm validate: the subject, and the baseline that it is compared with.
#include "gemm/validate.hpp"

#include "gemm/target.hpp"
#include "support/npu_clock.hpp"

namespace xdna_gemm::cli {
namespace {

ContextOptions baseline_options(const Context& subject, const ValidateCommand& command) {
  const BaselineFlags& against = command.against;
  ContextOptions options{.backend = subject.backend(),
                         .design = subject.design(),
                         .threads = subject.threads(),
                         .cpu_target = std::string(subject.cpu_target())};
  Design& design = options.design;
  // An NPU is held to the model of its arithmetic.
  if (subject.backend() == Backend::xrt) {
    options.backend = Backend::exact;
  } else if (!against.backend && !against.format && !against.device && !against.rounding) {
    design.format = Format::f32;
  }
  if (against.format) design.format = parse_format(*against.format);
  if (against.device && *against.device != design.device.name)
    design = {.device = find_device(*against.device), .format = design.format, .rounding = design.rounding};
  if (design.dataflow == Dataflow::fused && design.format != Format::bfp16)
    design = fast_design(design.device, design.format);
  if (design.format != Format::bfp16) design.rounding = Rounding::ties_to_even;
  if (against.rounding) design.rounding = parse_rounding(*against.rounding);
  if (design.format == Format::f32) options.backend = Backend::cpu;
  if (against.backend) options.backend = parse_backend(*against.backend);
  // Each column has the bits of the side that computes it.
  if (options.backend != Backend::cpu && subject.npu_share() != automatic_share)
    options.npu_share = subject.npu_share();
  // A manifest's launches may cut K where the design alone would not, which changes the bits.
  if (design == subject.design()) {
    options.manifest = command.context.manifest;
    options.family = command.context.family;
  }
  return options;
}

// A manifest that is only the target lends its design, as it does to `plan`.
ContextFlags subject_flags(const ValidateCommand& command) {
  ContextFlags flags = command.context;
  const Target target = find_target(command.targets, command.model, std::nullopt);
  if (target.kind == Target::Kind::manifest && flags.manifest.empty()) {
    const Manifest manifest = read_manifest(target.name);
    flags.design = with_defaults(flags.design, main_family(manifest, products_of(manifest)).design);
  }
  return flags;
}

Multiply multiply_with(const Context& context) {
  return [context](ConstView a, ConstView b, MatrixView<float> c) { context.gemm(a, b, c); };
}

}  // namespace

std::optional<Arithmetic> arithmetic_of(const Context& context) {
  if (context.backend() == Backend::cpu) return std::nullopt;
  return arithmetic_of(context.design());
}

ExitStatus execute(const ValidateCommand& command) {
  const Context subject = make_context(subject_flags(command));
  const Context baseline(baseline_options(subject, command));
  const std::optional<Arithmetic> arithmetic = arithmetic_of(subject);
  const double warm_up_seconds =
      command.warm_up_seconds.value_or(subject.backend() == Backend::xrt ? npu_warm_up_seconds : 0);
  const auto results = validate(
      command,
      {multiply_with(subject), subject.design(), multiply_with(baseline), arithmetic,
       arithmetic && arithmetic == arithmetic_of(baseline) && subject.npu_share() == baseline.npu_share(),
       warm_up_seconds});
  fmt::print("{}", (command.json ? json_report : text_report)(results, subject, baseline));
  return all_passed(results) ? ExitStatus::done : ExitStatus::check_failed;
}

}  // namespace xdna_gemm::cli
