#include "train/batches.hpp"

#include <algorithm>
#include <numeric>

#include "random.hpp"

namespace finetune {
namespace {

// Four default batches: both validations together take about as long as two steps.
constexpr Index max_default_validation_tokens = 1024;

// Of `count` sequences that are taken `batch` at a time.
PassSize largest_of(Index count, Index batch, const std::function<PassSize(Index)>& size_at) {
  PassSize largest;
  PassSize pass;
  for (Index position = 0; position < count; ++position) {
    pass = (position % batch == 0 ? PassSize{} : pass) + size_at(position);
    largest.grow_to(pass);
  }
  return largest;
}

}  // namespace

Sequences Sequences::first_of(const Dataset& data, Index context, std::optional<Index> targets) {
  const Index most = targets.value_or(std::ssize(data.tokens));
  if (!data.has_examples()) return {data, {1, std::min(std::ssize(data.tokens), most + 1)}, context};
  Index end = 0;
  for (Index scored = 0; end < std::ssize(data.examples) && scored < most; ++end)
    scored += Sequences(data, {end, end + 1}, context).scored_count();
  return {data, {0, end}, context};
}

Index Sequences::size() const {
  return data_ != nullptr && data_->has_examples() ? part_.size()
                                                   : xdna_gemm::ceil_div(part_.size(), context_);
}

// With the last target.
Stretch Sequences::tokens_of(Index sequence) const {
  if (data_->has_examples()) return data_->examples[part_.begin + sequence];
  const Index first_target = part_.begin + sequence * context_;
  return {first_target - 1, std::min(part_.end, first_target + context_)};
}

Index Sequences::scored_count() const {
  if (size() == 0 || !data_->has_examples()) return part_.size();
  Index count = 0;
  for (Index sequence = 0; sequence < size(); ++sequence) count += size_of(sequence).scored;
  return count;
}

PassSize Sequences::size_of(Index sequence) const {
  const auto [begin, end] = tokens_of(sequence);
  if (!data_->has_examples()) return {length(sequence), length(sequence)};
  return {length(sequence), std::count(data_->scored.begin() + begin + 1, data_->scored.begin() + end, true)};
}

PassSize Sequences::largest_pass(Index batch) const {
  return largest_of(size(), batch, [&](Index sequence) { return size_of(sequence); });
}

Example Sequences::example(Index sequence) const {
  const auto [begin, end] = tokens_of(sequence);
  Example example{{data_->tokens.begin() + begin, data_->tokens.begin() + end}, {false}};
  for (Index at = begin + 1; at < end; ++at)
    example.scored.push_back(!data_->has_examples() || data_->scored[at]);
  return example;
}

void Sequences::add_to(Batch& batch, Index sequence) const {
  const Stretch tokens = tokens_of(sequence);
  batch.add(std::span(data_->tokens).subspan(tokens.begin, tokens.size()));
  for (Index back = 1; data_->has_examples() && back < tokens.size(); ++back) {
    if (!data_->scored[tokens.end - back]) batch.targets.end()[-back] = unscored;
  }
}

std::optional<double> Sequences::mean_loss(Model& model, Index batch,
                                           const std::function<bool(Index)>& proceed) const {
  double sum = 0;
  Index done = 0;
  for (Index next = 0; next < size();) {
    if (!proceed(done)) return std::nullopt;
    Batch some;
    // A shorter last piece goes alone, so that the others have the shapes of a manifest.
    do {
      add_to(some, next++);
    } while (next < size() && std::ssize(some.sequences) < batch &&
             (data_->has_examples() || length(next) == context_));
    sum += some.scored_count() * model.loss(some);
    done += some.scored_count();
  }
  return sum / done;
}

Batches::Batches(const Dataset& data, const Settings& settings, std::string_view source)
    : settings_(settings) {
  data.has_examples() ? cut_examples(data, source) : cut_documents(data, source);
  order_.resize(training_.size());
}

void Batches::cut_documents(const Dataset& data, std::string_view source) {
  const Index size = std::ssize(data.tokens);
  const Index needed = settings_.tokens_per_step() + 1;
  const Index spare = std::max<Index>(size - needed, 0);
  const Index held_out = settings_.validation_tokens.value_or(
      settings_.repeat_batch ? 0 : std::min({max_default_validation_tokens, size / 10, spare}));
  if (size < needed + held_out) {
    fail(ErrorCode::invalid_argument,
         "{} is too short: it has {} tokens, but a step needs {} and validation {}; add text, or lower "
         "--batch, --context, --accumulate or --validation-tokens",
         source, size, needed, held_out);
  }
  const Index targets = (settings_.repeat_batch ? needed : size - held_out) - 1;
  training_ = {data, {1, 1 + targets - targets % settings_.context}, settings_.context};
  validation_ = {data, {size - held_out, size}, settings_.context};
}

// Whole examples are held out, until they have the tokens that are wanted.
void Batches::cut_examples(const Dataset& data, std::string_view source) {
  const Index size = std::ssize(data.examples);
  const Index needed = settings_.batch * settings_.accumulate;
  const Index wanted =
      settings_.validation_tokens.value_or(settings_.repeat_batch ? 0 : max_default_validation_tokens);
  const Index least_kept = settings_.validation_tokens ? 0 : std::max(needed, size - size / 10);
  Index kept = size;
  for (Index tokens = 0; tokens < wanted && kept > least_kept;) tokens += data.examples[--kept].size();
  if (kept < needed) {
    fail(ErrorCode::invalid_argument,
         "{} is too short: it has {} examples, but a step needs {} and validation {}; add some, or lower "
         "--batch, --accumulate or --validation-tokens",
         source, size, needed, size - kept);
  }
  training_ = {data, {0, settings_.repeat_batch ? needed : kept}, settings_.context};
  validation_ = {data, {kept, size}, settings_.context};
}

Index Batches::sequence_at(Index position) {
  if (const Index epoch = position / sequences_per_epoch(); epoch != epoch_) {
    epoch_ = epoch;
    std::iota(order_.begin(), order_.end(), 0);
    if (settings_.shuffle && !settings_.repeat_batch) {
      Random random(scramble(scramble(settings_.seed) + epoch));
      for (std::size_t left = order_.size(); left > 1; --left) {
        std::swap(order_[left - 1], order_[random.below(left)]);
      }
    }
  }
  return order_[position % sequences_per_epoch()];
}

PassSize Batches::largest_pass(Index steps) {
  std::vector<PassSize> sizes(sequences_per_epoch());
  for (Index sequence = 0; sequence < std::ssize(sizes); ++sequence)
    sizes[sequence] = training_.size_of(sequence);
  const Index seen =
      std::min(steps * settings_.accumulate * settings_.batch, std::max<Index>(1'000'000, std::ssize(sizes)));
  return largest_of(seen, settings_.batch, [&](Index position) { return sizes[sequence_at(position)]; });
}

std::vector<Index> Batches::sequences_at(Index position, Index count) {
  std::vector<Index> sequences(count);
  for (Index& sequence : sequences) sequence = sequence_at(position++);
  return sequences;
}

Batch Batches::at(Index position, std::optional<Index> sequences) {
  Batch batch;
  for (const Index sequence : sequences_at(position, sequences.value_or(settings_.batch)))
    training_.add_to(batch, sequence);
  return batch;
}

}  // namespace finetune
