// A verdict in words and in JSON.
#include <fmt/ranges.h>

#include <set>

#include "src/base/names.hpp"
#include "support/plan_json.hpp"
#include "xdna_gemm/verify.hpp"

namespace xdna_gemm {
namespace {

constexpr std::size_t most_listed = 4;

template <class Places>
std::string listed(const Places& places) {
  std::vector<std::string> words;
  for (const Position& place : places) {
    if (words.size() < most_listed) words.push_back(fmt::format("({}, {})", place.row, place.col));
  }
  const std::size_t more = places.size() - words.size();
  return fmt::format("{}{}", fmt::join(words, " "), more > 0 ? fmt::format(" and {} more", more) : "");
}

OrderedJson pair_json(Position place) { return {place.row, place.col}; }

OrderedJson explanation_json(const Explanation& explanation) {
  OrderedJson json{
      {"cause", to_string(explanation.cause)}, {"detail", explanation.detail}, {"k_range", nullptr}};
  if (const auto& range = explanation.k_range) {
    json["k_range"] = {{"first", range->first ? OrderedJson(*range->first) : OrderedJson()},
                       {"length", range->length},
                       {"added_twice", range->added_twice}};
  }
  for (const WrongTile& tile : explanation.tiles) {
    json["tiles"].push_back({{"start", pair_json(tile.start)},
                             {"wrong_elements", tile.wrong_elements},
                             {"core", pair_json(tile.core)},
                             {"shims", {{"A", tile.a_shim}, {"B", tile.b_shim}, {"C", tile.c_shim}}},
                             {"source", tile.source ? pair_json(*tile.source) : OrderedJson()}});
  }
  return json;
}

}  // namespace

std::string_view to_string(Cause cause) {
  return EnumNames<Cause, 9>{"cause",
                             {"unwritten", "misplaced", "transposed", "missing_k", "b_layout", "rounding",
                              "format", "bf16_sums", "unknown"}}
      .name(cause);
}

std::string to_string(const Explanation& explanation) {
  std::vector<Position> starts;
  std::vector<Position> sources;
  std::set<Position> cores;
  std::array<std::set<int>, 3> shims;
  for (const WrongTile& tile : explanation.tiles) {
    starts.push_back(tile.start);
    if (tile.source) sources.push_back(*tile.source);
    cores.insert(tile.core);
    shims[0].insert(tile.a_shim);
    shims[1].insert(tile.b_shim);
    shims[2].insert(tile.c_shim);
  }
  return fmt::format("{}: {}; tiles at {}{}; cores {}; shim columns {} for A, {} for B and {} for C",
                     to_string(explanation.cause), explanation.detail, listed(starts),
                     sources.empty() ? "" : ", from " + listed(sources), listed(cores),
                     fmt::join(shims[0], ","), fmt::join(shims[1], ","), fmt::join(shims[2], ","));
}

std::string to_string(const Verdict& verdict) {
  if (verdict.passed()) {
    return fmt::format("right: {}{}", verdict.model_bits ? "the model's bits" : "summed in another order",
                       verdict.rounded_to_bf16 ? ", rounded once to bf16" : "");
  }
  const Shape tile = verdict.design.tile;
  const std::size_t others = verdict.explanations.size() - 1;
  return fmt::format(
      "{} of {} tiles are wrong. {}{}", verdict.tiles().size(),
      ceil_div(verdict.problem.m, tile.m) * ceil_div(verdict.problem.n, tile.n),
      to_string(verdict.explanations.front()),
      others > 0 ? fmt::format("; and {} more explanation{}", others, others > 1 ? "s" : "") : "");
}

std::string to_json(const Verdict& verdict) {
  const auto if_passed = [&](OrderedJson value) {
    return verdict.passed() ? std::move(value) : OrderedJson();
  };
  const std::optional<Cause> cause = verdict.cause();
  OrderedJson json{{"version", 1},
                   {"passed", verdict.passed()},
                   {"cause", cause ? OrderedJson(to_string(*cause)) : OrderedJson()},
                   {"summary", to_string(verdict)},
                   {"model_bits", if_passed(verdict.model_bits)},
                   {"rounded_to_bf16", if_passed(verdict.rounded_to_bf16)},
                   {"band_in_steps", verdict.band_in_steps},
                   {"problem", verdict.problem},
                   {"design", verdict.design},
                   {"tiles", OrderedJson::array()},
                   {"explanations", OrderedJson::array()}};
  for (const WrongTile& tile : verdict.tiles()) json["tiles"].push_back(pair_json(tile.start));
  for (const Explanation& explanation : verdict.explanations)
    json["explanations"].push_back(explanation_json(explanation));
  return json.dump();
}

}  // namespace xdna_gemm
