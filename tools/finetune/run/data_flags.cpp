#include "run/data_flags.hpp"

#include <algorithm>

#include "run/console.hpp"
#include "train/sampling.hpp"
#include "train/settings.hpp"

namespace finetune {
namespace {

Dataset read_with_progress(const std::filesystem::path& file, const Tokenizer& tokenizer,
                           const ChatTemplate& chat, DataOptions options) {
  ProgressLine progress;
  options.progress = [&](std::uint64_t done_bytes, std::uint64_t total_bytes) {
    progress.show(fmt::format("reading the data: {:.0f}/{:.0f} MB", done_bytes / 1e6, total_bytes / 1e6));
  };
  return read_dataset(file, tokenizer, chat, options);
}

// The last token of an example is only a target, so one may have a token more than the context.
void fit_examples(Dataset& data, Index context, LongExamples policy, const std::string& source) {
  const auto is_long = [&](const Stretch& example) { return example.size() > context + 1; };
  const Index long_count = std::ranges::count_if(data.examples, is_long);
  if (long_count == 0) return;
  const Index before = std::ssize(data.examples);
  if (policy == LongExamples::refuse) {
    const auto longest = std::ranges::max_element(data.examples, {}, &Stretch::size);
    fail(
        ErrorCode::invalid_argument,
        "{} of the {} examples in {} are longer than the context of {} tokens, and number {} needs {}: raise "
        "--context, or add --long-examples drop or cut",
        long_count, before, source, context, longest - data.examples.begin() + 1, longest->size() - 1);
  }
  for (Stretch& example : data.examples) {
    if (is_long(example)) example.end = example.begin + 1 + (policy == LongExamples::cut ? context : 0);
  }
  std::erase_if(data.examples, [&](const Stretch& example) {
    return std::count(data.scored.begin() + example.begin + 1, data.scored.begin() + example.end, true) == 0;
  });
  if (data.examples.empty()) {
    fail(ErrorCode::invalid_argument, "no answer in {} fits the context of {} tokens: raise --context",
         source, context);
  }
  const Index dropped = before - std::ssize(data.examples);
  if (dropped > 0) data.notes["examples left out, since they are too long"] = dropped;
  if (long_count > dropped) data.notes["examples cut short"] = long_count - dropped;
  note(fmt::format("Of the {} examples in {}, {} were cut to {} tokens and {} dropped", before, source,
                   long_count - dropped, context, dropped));
}

}  // namespace

Dataset DataFlags::read(const Tokenizer& tokenizer, const ChatTemplate& chat) const {
  return read_with_progress(path, tokenizer, chat, options);
}

Dataset DataFlags::read_for(const ModelText& model, const std::filesystem::path& file) const {
  if (context) check_batch(1, *context, model.config);
  Dataset data = read_with_progress(file, model.tokenizer, model.chat, options);
  check_vocabulary(data.tokens, model.config, file.string());
  for (const auto& [what, count] : data.notes) note(fmt::format("In {}, {}: {}", file.string(), what, count));
  fit_examples(data, context.value_or(model.config.positions), long_examples, file.string());
  return data;
}

Index DataFlags::context_of(const Dataset& data) const {
  if (!data.has_examples()) return context.value_or(Settings{}.context);
  return std::ranges::max(data.examples, {}, &Stretch::size).size() - 1;
}

}  // namespace finetune
