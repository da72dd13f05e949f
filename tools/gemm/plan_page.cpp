#include "gemm/plan_page.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <vector>

#include "gemm/plan_pictures.hpp"
#include "gemm/plan_report.hpp"
#include "xdna_gemm/cost.hpp"
#include "xdna_gemm/placement.hpp"

namespace xdna_gemm::cli {
namespace {

// A longer lane shows its first and last events. Those between repeat the same steps at other offsets.
constexpr std::size_t lane_head_events = 16;
constexpr std::size_t lane_tail_events = 6;

constexpr std::string_view page_style = R"(
body{font:14px/1.45 system-ui,sans-serif;color:#1c2430;background:#fff;max-width:1080px;margin:20px auto;padding:0 16px}
h1{font-size:22px;margin:0}h2{font-size:18px;margin:22px 0 0;padding-top:12px;border-top:1px solid #ccd}
h3{font-size:14px;margin:12px 0 4px}p{margin:4px 0}small{color:#566;font-size:13px;font-weight:400}
.panels{display:flex;flex-wrap:wrap;gap:0 36px}.panels>div{flex:1 1 300px}.key{display:flex;gap:14px;align-items:start}
.key svg{flex:none}table{border-collapse:collapse}th,td{text-align:left;padding:1px 14px 1px 0}
.bar{display:block;width:110px;height:10px;background:#e3e7ee}.bar i{display:block;height:10px;background:#3b76b8}
svg{max-width:100%}text{font-size:13px;fill:#1c2430}.name{font-weight:700}.padding{fill:url(#hatch)}
.gap{stroke:#fff;stroke-width:9;stroke-dasharray:6 2}.launch{fill:#c9dbf0;stroke:#fff;stroke-width:2}
summary{cursor:pointer;font-weight:600;margin-top:8px}.lanes th{white-space:nowrap;vertical-align:top}
b{display:inline-block;font:12px monospace;padding:2px 5px;margin:1px;border-radius:3px;border:1px solid #ccd}
.A{background:#e4e4e4}.B{background:#cfe0f5}.C{background:#f8dcc0}
.wrong rect{fill:#c00;stroke:#fff}.wrong text{font-size:9px;font-weight:700;fill:#fff})";

std::string bar_row(std::string_view name, double share, std::string_view figure) {
  return fmt::format(R"(<tr><td>{}<td><span class="bar"><i style="width:{:.0f}%"></i></span><td>{})", name,
                     100 * share, figure);
}

std::string limit_row(std::string_view name, Index used, Index limit) {
  return bar_row(name, static_cast<double>(used) / static_cast<double>(limit),
                 fmt::format("{} of {} KiB", ceil_div(used, 1024), limit / 1024));
}

std::string memory_panel(const Design& design, std::span<const PageEntry> entries) {
  Index buffer_bytes = 0;
  Index traffic_bytes = 0;
  for (const PageEntry& entry : entries) {
    if (entry.plan->launches.empty()) continue;
    const LaunchBytes bytes = launch_bytes(entry.plan->launches.front().problem, design);  // the largest
    buffer_bytes = std::max({buffer_bytes, bytes.a, bytes.b, bytes.c});
    traffic_bytes = std::max(traffic_bytes, bytes.traffic);
  }
  const MemoryUse memory = memory_use(design);
  return fmt::format("<div><h3>Memory against its limits</h3><table>{}{}{}{}</table></div>",
                     limit_row("A core", memory.core_bytes, design.device.core.memory_bytes),
                     limit_row("A memory tile", memory.memory_tile_bytes, design.device.memory_tile_bytes),
                     limit_row("A launch's largest buffer", buffer_bytes, max_launch_buffer_bytes),
                     limit_row("A launch's traffic", traffic_bytes, max_launch_traffic_bytes));
}

std::string estimate_panel(std::span<const PageEntry> entries) {
  Estimate total;
  for (const PageEntry& entry : entries) add_estimate(total, estimate_plan(*entry.plan), entry.calls);
  if (total.seconds == 0) return {};
  const auto row = [&](std::string_view name, double seconds) {
    return bar_row(name, seconds / total.seconds, fmt::format("{:.3f} ms", 1e3 * seconds));
  };
  return fmt::format(
      "<div><h3>Estimated NPU time: {:.3f} ms <small>not measured; bottleneck: {}</small></h3>"
      "<table>{}{}{}{}{}</table></div>",
      1e3 * total.seconds, to_string(bottleneck(total)), row("Dispatch", total.dispatch_seconds),
      row("Cores: arithmetic", total.arithmetic_seconds),
      row("Cores: tile overhead", total.tile_overhead_seconds),
      row("Busiest DMA channel, meanwhile", total.dma_seconds), row("DRAM, meanwhile", total.dram_seconds));
}

std::string overview_table(std::span<const PageEntry> entries) {
  std::string html =
      "<h2>Products</h2><table><tr><th>Problem<th>Calls<th>Launches<th>Estimated ms a call<th>Roles";
  for (const auto& [plan, roles, calls] : entries) {
    html += fmt::format(R"(<tr><td><a href="#p{0}">{0}</a><td>{1}<td>{2}<td>{3:.3f}<td>{4})",
                        to_string(plan->problem), calls, plan->launches.size(),
                        1e3 * estimate_plan(*plan).seconds, html_escaped(roles));
  }
  return html + "</table>";
}

std::string slot_panel(Shape launch, const Design& design) {
  const std::string route = describe_slots(launch, design);
  if (route.empty()) return {};
  return fmt::format(
      R"(<div class="key">{}<small>The cores take C's blocks in this order. {}.</small></div>)",
      block_order_picture(count_blocks(launch, design)), route);
}

std::string shim_lanes(Shape launch, const Design& design) {
  const Placement placement = default_placement(design);
  std::map<int, std::vector<std::string>> lanes;
  std::map<Operand, Pattern> first_patterns;
  for (const ScheduleEvent& event : make_schedule(launch, design)) {
    if (const auto* wait = std::get_if<Wait>(&event)) {
      lanes[placement.channel(Operand::c, wait->stream).column].emplace_back("<b>wait</b>");
      continue;
    }
    if (const auto* tasks = std::get_if<SlotTasks>(&event)) {
      lanes[placement.channel(Operand::b, tasks->stream).column].push_back(
          fmt::format("<b class=B>slots: fill &times;{}, drain &times;{}</b>", tasks->fills, tasks->drains));
      continue;
    }
    const auto& [operand, stream, descriptor, pattern] = std::get<Transfer>(event);
    first_patterns.try_emplace(operand, pattern);
    lanes[placement.channel(operand, stream).column].push_back(
        fmt::format("<b class={0}>{0}+{1}</b>", to_string(operand), pattern.offset));
  }
  std::string html = slot_panel(launch, design) + R"(<table class="lanes">)";
  for (auto& [shim, events] : lanes) {
    if (events.size() > lane_head_events + lane_tail_events + 1) {
      const std::size_t hidden = events.size() - lane_head_events - lane_tail_events;
      events.erase(events.begin() + lane_head_events + 1, events.end() - lane_tail_events);
      events[lane_head_events] = fmt::format(" &hellip; {} more &hellip; ", hidden);
    }
    html += fmt::format("<tr><th>Shim {}<td>{}", shim, fmt::join(events, ""));
  }
  html += fmt::format("</table><p><small>In issue order, with offsets in {}. The first of each:",
                      schedule_units(design));
  for (const auto& [operand, pattern] : first_patterns) {
    html += fmt::format(" {} has sizes {} and strides {}.", to_string(operand), fmt::join(pattern.sizes, " "),
                        fmt::join(pattern.strides, " "));
  }
  return html + "</small>";
}

std::string plan_section(const PageEntry& entry) {
  const Plan& plan = *entry.plan;
  std::string html = fmt::format(R"(<h2 id="p{0}">{0} <small>{1}</small></h2>)", to_string(plan.problem),
                                 html_escaped(entry.roles));
  if (plan.launches.empty()) return html + "<p>The product is empty, so nothing is launched.";
  html += fmt::format("<p>{:.2f} GFLOP; {:.1f}% of the work is padding.</p>{}<h3>Launches: {}",
                      plan.problem.flops() / 1e9, 100 * padding_waste(plan), tile_picture(plan),
                      plan.launches.size());
  if (plan.split_reason) {
    html += fmt::format(" <small>M, K and N are cut into {}, {} and {} parts: {}</small>", plan.grid.m,
                        plan.grid.k, plan.grid.n, html_escaped(to_string(*plan.split_reason)));
  }
  html += "</h3>" + launch_picture(plan);
  for (const auto& [launch, count] : launch_kinds(plan)) {
    html += fmt::format("<details{}><summary>{} of {}</summary>{}</details>\n",
                        launch.origin == Shape{} ? " open" : "", count, to_string(launch.problem),
                        shim_lanes(launch.problem, plan.design));
  }
  return html;
}

}  // namespace

std::string html_escaped(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    const bool special = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    escaped += special ? fmt::format("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return escaped;
}

std::string whole_page(std::string_view title, std::string_view body) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">
<title>{0}</title><style>{1}</style>
<h1>{0}</h1>{2}</html>
)",
                     html_escaped(title), page_style, body);
}

std::string plan_page(std::string_view title, const Design& design, std::span<const PageEntry> entries) {
  std::string html = fmt::format(
      R"({}<p>{}</p>
<div class="panels">{}{}</div>
<h3>The cores</h3><div class="key">{}<small>Each tile of C has the colour of the core that computes it. A tile of A
goes to a row of cores, and a tile of B to a column. Hatching is padding. A dashed gap stands for tiles that are not
drawn.</small></div>
)",
      tile_patterns(design), html_escaped(to_string(design)), memory_panel(design, entries),
      estimate_panel(entries), core_key(design));
  if (entries.size() > 1) html += overview_table(entries);
  for (const PageEntry& entry : entries) html += plan_section(entry);
  return whole_page(fmt::format("Plan for {}", title), html);
}

}  // namespace xdna_gemm::cli
