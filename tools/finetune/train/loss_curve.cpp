#include "train/loss_curve.hpp"

#include <algorithm>
#include <cmath>

namespace finetune {
namespace {

constexpr std::string_view svg_start =
    R"(<svg xmlns="http://www.w3.org/2000/svg" width="720" height="400" viewBox="0 0 720 400" )"
    R"(font-family="sans-serif" font-size="12"><rect width="720" height="400" fill="#fff"/>)";

constexpr Index max_curve_points = 400;

// Maps a range of values, which must not be empty, to pixels.
struct CurveAxis {
  double low = 0;
  double high = 0;
  double low_pixel = 0;
  double high_pixel = 0;

  double pixel(double value) const { return std::lerp(low_pixel, high_pixel, (value - low) / (high - low)); }

  // Three to eight round values, at least `least_gap` apart.
  std::vector<double> ticks(double least_gap) const {
    const double rough = std::max((high - low) / 7, least_gap);
    const double power = std::pow(10, std::floor(std::log10(rough)));
    const double ratio = rough / power;
    const double gap = power * (ratio <= 1 ? 1 : ratio <= 2 ? 2 : ratio <= 5 ? 5 : 10);
    std::vector<double> values;
    for (auto tick = std::llround(std::ceil(low / gap)); tick * gap <= high; ++tick)
      values.push_back(tick * gap);
    return values;
  }
};

std::string curve_grid(const CurveAxis& x, const CurveAxis& y) {
  std::string svg;
  for (const double loss : y.ticks(0)) {
    svg += fmt::format(
        R"(<path d="M{0} {1:.1f}H{2}" stroke="#dde"/><text x="{3}" y="{1:.1f}" dy="4" text-anchor="end">{4:.5g}</text>)",
        x.low_pixel, y.pixel(loss), x.high_pixel, x.low_pixel - 8, loss);
  }
  for (const double step : x.ticks(1)) {
    svg += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{:.0f}</text>)", x.pixel(step),
                       y.low_pixel + 18, step);
  }
  return svg;
}

// A point is the mean of `group` steps. The band behind it is their range, so no spike is lost.
std::string curve_marks(std::span<const StepRecord> history, Index group, const CurveAxis& x,
                        const CurveAxis& y) {
  std::string means;
  std::string highs;
  std::string lows;
  for (Index first = 0; first < std::ssize(history); first += group) {
    const auto steps = history.subspan(first, std::min(group, std::ssize(history) - first));
    const auto point = [&](double loss) {
      return fmt::format("{:.1f},{:.1f} ", x.pixel(first + (steps.size() + 1) / 2.0), y.pixel(loss));
    };
    double sum = 0;
    for (const StepRecord& step : steps) sum += step.loss;
    const auto [least, most] = std::ranges::minmax(steps, {}, &StepRecord::loss);
    means += point(sum / steps.size());
    highs += point(most.loss);
    lows.insert(0, point(least.loss));
  }
  return (group > 1 ? fmt::format(R"(<polygon points="{}{}" fill="#c9dbf0"/>)", highs, lows) : "") +
         fmt::format(R"(<polyline points="{}" fill="none" stroke="#2563a8" stroke-width="1.5"/>)"
                     R"(<circle cx="{:.1f}" cy="{:.1f}" r="3" fill="#2563a8"/>)",
                     means, x.pixel(history.size()), y.pixel(history.back().loss));
}

// At most as many points as the other curve has, and always the last.
std::string validation_marks(const ValidationLosses& losses, const CurveAxis& x, const CurveAxis& y) {
  if (losses.empty()) return "";
  const Index stride = xdna_gemm::ceil_div(std::ssize(losses), max_curve_points);
  std::string points;
  Index left = std::ssize(losses);
  for (const auto& [step, loss] : losses) {
    if (--left % stride == 0)
      points += fmt::format("{:.1f},{:.1f} ", x.pixel(static_cast<double>(step)), y.pixel(loss));
  }
  return fmt::format(
      R"(<polyline points="{}" fill="none" stroke="#c2571a" stroke-width="2"/>)"
      R"(<text x="690" y="26" font-size="15" text-anchor="end" fill="#c2571a">Validation: {:.4f} at step {}</text>)",
      points, losses.rbegin()->second, losses.rbegin()->first);
}

std::string curve_body(std::span<const StepRecord> history, const ValidationLosses& validation) {
  if (history.empty()) return R"(<text x="70" y="26">No steps were taken</text>)";
  auto [least, most] = std::ranges::minmax(history, {}, &StepRecord::loss);
  for (const auto& [step, loss] : validation) {
    least.loss = std::min(least.loss, loss);
    most.loss = std::max(most.loss, loss);
  }
  // The last two terms give a flat curve some height.
  const double margin = std::max({0.05 * most.loss - 0.05 * least.loss, 1e-3 * std::abs(most.loss), 1e-4});
  const CurveAxis x{0, static_cast<double>(history.size()), 70, 690};
  const CurveAxis y{least.loss - margin, most.loss + margin, 350, 44};
  const Index group = xdna_gemm::ceil_div(std::ssize(history), max_curve_points);
  return fmt::format(
      R"(<text x="70" y="26" font-size="15">Training loss in nats: {:.4f} at step {}</text>{}{})"
      R"(<text x="380" y="390" text-anchor="middle">step{}</text>)",
      history.back().loss, history.size(), curve_grid(x, y),
      curve_marks(history, group, x, y) + validation_marks(validation, x, y),
      group > 1 ? fmt::format(" (the mean and range of each {})", group) : "");
}

}  // namespace

std::string loss_curve_svg(std::span<const StepRecord> history, const ValidationLosses& validation) {
  return fmt::format("{}{}</svg>\n", svg_start, curve_body(history, validation));
}

bool is_loss_curve(std::string_view text) { return text.starts_with(svg_start); }

}  // namespace finetune
