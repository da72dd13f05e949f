#include "train/passes.hpp"

#include <algorithm>
#include <functional>
#include <iterator>
#include <limits>
#include <numeric>

namespace finetune {
namespace {

using xdna_gemm::Role;
using xdna_gemm::Shape;

// Every token count up to a limit that some of the candidates add up to, with one way to reach each.
class Subsets {
 public:
  Subsets(std::span<const PassSize> sequences, std::span<const Index> candidates, Index most_tokens) {
    for (const Index candidate : candidates) {
      // Downwards, so that no way takes a candidate twice.
      for (auto way = ways_.upper_bound(most_tokens - sequences[candidate].tokens); way != ways_.begin();) {
        --way;
        const PassSize size = way->second.size + sequences[candidate];
        ways_.try_emplace(size.tokens, Way{size, candidate, way->first});
      }
    }
  }

  // Ascending, from the empty one.
  std::vector<PassSize> sizes() const {
    std::vector<PassSize> all;
    all.reserve(ways_.size());
    for (const auto& [tokens, way] : ways_) all.push_back(way.size);
    return all;
  }

  Picks picks(Index tokens) const {
    Picks picked;
    for (; tokens > 0; tokens = ways_.at(tokens).tokens_before) picked.push_back(ways_.at(tokens).last);
    std::ranges::reverse(picked);
    return picked;
  }

 private:
  struct Way {
    PassSize size;
    Index last = 0;
    Index tokens_before = 0;
  };

  std::map<Index, Way> ways_{{0, {}}};
};

PassSize size_of(std::span<const PassSize> sequences, const Picks& picks) {
  PassSize size;
  for (const Index pick : picks) size = size + sequences[pick];
  return size;
}

Picks without(const Picks& all, const Picks& some) {
  Picks rest;
  std::ranges::set_difference(all, some, std::back_inserter(rest));
  return rest;
}

// Those of one row, forwards and back, in the roles that are wanted.
template <class Wanted>
ProductCounts products_of(const Config& config, const Wanted& is_wanted) {
  ProductCounts counts;
  for (const xdna_gemm::WorkloadGemm& gemm : training_workload(config, 1, xdna_gemm::Weights::frozen)) {
    for (const Role& role : gemm.roles) {
      if (is_wanted(role)) counts[gemm.shape] += role.calls;
    }
  }
  return counts;
}

bool is_head(const Role& role) { return role.layer == xdna_gemm::Layer::logits; }

double column_waste(const ProductCounts& products, const xdna_gemm::Context& context) {
  double useful = 0;
  double padded = 0;
  for (const auto& [shape, count] : products) {
    const xdna_gemm::NpuPortion portion =
        npu_portion(context, {context.design().block().m, shape.k, shape.n});
    useful += static_cast<double>(count) * portion.shape.flops();
    padded += static_cast<double>(count) * portion.padded.flops();
  }
  return padded > 0 ? 1 - useful / padded : 0;
}

// The head's rows and the backward passes may be few or many, so it tries the mixes with and without them.
double worst_column_waste(const Config& config, const xdna_gemm::Context& context) {
  double worst = 0;
  for (const bool scores : {false, true}) {
    for (const bool goes_back : {false, true}) {
      const auto is_in_mix = [&](const Role& role) {
        return (scores || !is_head(role)) && (goes_back || role.pass == xdna_gemm::Pass::forward);
      };
      worst = std::max(worst, column_waste(products_of(config, is_in_mix), context));
    }
  }
  return worst;
}

}  // namespace

// One narrow layer may pad a good deal if the others do not: that is far quicker than giving it to the CPU.
xdna_gemm::PaddingLimits padding_limits(const Layout& trained, const xdna_gemm::Context& context) {
  const auto rest_for_rows = [](double waste) {
    return std::max(0.0, 1 - (1 - max_padding_waste) / (1 - waste));
  };
  // A weight's gradient has a term for each token, so its padding differs from pass to pass.
  if (!trained.lora) return {rest_for_rows(max_padding_waste / 2), max_padding_waste / 2};
  for (double columns = 5 * max_padding_waste;; columns -= max_padding_waste / 2) {
    const double waste =
        worst_column_waste(trained.config, limit_padding(context, {.rows = 0, .columns = columns}));
    if (waste < max_padding_waste) return {rest_for_rows(waste), columns};
  }
}

PassPlanner::PassPlanner(const Layout& trained, xdna_gemm::Context context)
    : context_(std::move(context)),
      config_(trained.config),
      weights_(trained.lora ? xdna_gemm::Weights::frozen : xdna_gemm::Weights::trained),
      block_products_(products_of(trained.config, std::not_fn(is_head))),
      head_products_(products_of(trained.config, is_head)) {}

std::vector<Round> PassPlanner::plan(std::span<const PassSize> sequences, Index batch, Index room) {
  Picks left(sequences.size());
  std::iota(left.begin(), left.end(), 0);
  std::vector<Round> rounds;
  for (auto first = left.begin(); first != left.end(); first += batch) {
    rounds.push_back({Picks(first, first + batch)});
    room = std::max(room, size_of(sequences, rounds.back().front()).tokens);
  }
  if (context_.backend() == xdna_gemm::Backend::cpu) return rounds;

  rounds.clear();
  while (!left.empty()) {
    const Picks taken = fill(sequences, left, room);
    rounds.push_back(split(sequences, taken));
    left = without(left, taken);
  }
  return rounds;
}

// The fullest round whose time for each token is near the least.
Picks PassPlanner::fill(std::span<const PassSize> sequences, const Picks& left, Index room) {
  constexpr double near = 1.05;
  constexpr Index rounds_in_view = 8;  // plenty to choose from, and a long step takes no longer to plan
  Picks candidates;
  Index tokens = 0;
  for (auto next = left.begin(); next != left.end() && tokens <= rounds_in_view * room; ++next)
    tokens += sequences[candidates.emplace_back(*next)].tokens;
  if (tokens <= room) return left;

  const Subsets subsets(sequences, candidates, room);
  double least = std::numeric_limits<double>::infinity();
  Index fullest = 0;
  for (const PassSize size : subsets.sizes()) {
    if (size.tokens == 0) continue;
    const double per_token = seconds_of(size).total() / static_cast<double>(size.tokens);
    least = std::min(least, per_token);
    if (per_token <= near * least) fullest = size.tokens;
  }
  return subsets.picks(fullest);
}

// Text is cut as its manifest has it. A bundle that was built for the whole batch alone still gains nothing
// by that.
std::vector<PassSize> PassPlanner::second_passes(std::span<const PassSize> sequences, const Picks& whole,
                                                 std::vector<PassSize> possible) const {
  const Index length = sequences[whole.front()].tokens;
  const auto is_text = [&](Index pick) {
    return sequences[pick].tokens == length && sequences[pick].scored == length;
  };
  if (std::ranges::all_of(whole, is_text)) {
    const std::vector<Index> passes =
        text_passes(config_, std::ssize(whole), length, weights_, context_.design());
    if (passes.size() == 1) return {};
    return {{passes.back(), passes.back()}};
  }
  std::erase_if(possible, [&](PassSize size) { return size.tokens < least_beside(); });
  return possible;
}

Round PassPlanner::split(std::span<const PassSize> sequences, const Picks& whole) {
  const PassSize all = size_of(sequences, whole);
  const Subsets subsets(sequences, whole, all.tokens / 2);
  double least = seconds_of(all).total();
  Index beside = 0;
  for (const PassSize smaller : second_passes(sequences, whole, subsets.sizes())) {
    const Seconds one = seconds_of(smaller);
    const Seconds other = seconds_of({all.tokens - smaller.tokens, all.scored - smaller.scored});
    const double seconds = one.total() + other.total() - xdna_gemm::hidden_seconds(one.npu, other.npu);
    if (seconds >= least) continue;
    least = seconds;
    beside = smaller.tokens;
  }
  if (beside == 0) return {whole};
  const Picks second = subsets.picks(beside);
  return {without(whole, second), second};
}

PassPlanner::Seconds PassPlanner::seconds_of(PassSize pass) {
  const Seconds blocks = seconds_of(block_products_, pass.tokens, block_seconds_);
  const Seconds slice = seconds_of(head_products_, xdna_gemm::max_head_slice_rows, head_seconds_);
  const Seconds last =
      seconds_of(head_products_, pass.scored % xdna_gemm::max_head_slice_rows, head_seconds_);
  const Index slices = pass.scored / xdna_gemm::max_head_slice_rows;
  return {blocks.npu + static_cast<double>(slices) * slice.npu + last.npu,
          blocks.cpu + static_cast<double>(slices) * slice.cpu + last.cpu};
}

// Without the dispatches, which keep neither side busy.
PassPlanner::Seconds PassPlanner::seconds_of(const ProductCounts& products, Index rows,
                                             std::map<Index, Seconds>& known) const {
  if (const auto found = known.find(rows); found != known.end()) return found->second;
  Seconds sum;
  for (const auto& [shape, count] : products) {
    const xdna_gemm::NpuPortion portion = npu_portion(context_, {rows, shape.k, shape.n});
    sum.npu += static_cast<double>(count) * (portion.on_npu.seconds - portion.on_npu.dispatch_seconds);
    sum.cpu += static_cast<double>(count) * portion.cpu_seconds;
  }
  return known[rows] = sum;
}

}  // namespace finetune
