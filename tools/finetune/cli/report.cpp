#include "cli/report.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "model/rows.hpp"
#include "run/console.hpp"
#include "xdna_gemm/padding.hpp"

namespace finetune::cli {
namespace {

using Json = nlohmann::ordered_json;

void print_json(const Json& value) {
  print(value.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n");
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

template <class T>
Json as_json(const BeforeAndAfter<T>& pair) {
  return {{"before", or_null(pair.before)}, {"after", or_null(pair.after)}};
}

Json with_backend(Json fields, const xdna_gemm::Context& context) {
  fields["backend"] = to_string(context.backend());
  fields["format"] = to_string(context.design().format);
  fields["cpu_target"] = rows::target();
  fields["threads"] = context.threads();
  for (const xdna_gemm::FamilyUse& use : context.families_used()) fields["families"][use.name] = use.products;
  if (context.npu_share()) {
    fields["npu_columns"] = Json::object();
    for (const auto& [shape, columns] : context.share_choices())
      fields["npu_columns"][to_string(shape)] = columns;
  }
  if (context.backend() != xdna_gemm::Backend::cpu) {
    const auto [cpu, npu] = context.counters();
    fields["flops"] = {{"cpu", cpu.flops}, {"npu", npu.flops}};
  }
  fields["padding_waste"] = padding_waste(context);
  return fields;
}

void print_training_json(const TrainReport& report, const xdna_gemm::Context& context) {
  constexpr std::array keys{"gemm_forward",  "gemm_dx",     "gemm_dw",   "attention", "layer_norm",
                            "cross_entropy", "elementwise", "optimiser", "adapters"};
  static_assert(keys.size() == phase_names.size());
  Json seconds{{"steps", report.step_seconds}, {"saving", report.saving_seconds}};
  for (std::size_t phase = 0; phase < keys.size(); ++phase)
    seconds[keys[phase]] = report.profile.seconds[phase];
  Json validations = Json::array();
  for (const auto& [step, loss] : report.validation_losses)
    validations.push_back({{"step", step}, {"loss", loss}});
  print_json(with_backend({{"steps", report.steps_done},
                           {"finished", report.finished},
                           {"loss", or_null(report.last_loss)},
                           {"validation_loss", as_json(report.validation_loss)},
                           {"validations", validations},
                           {"best_step", or_null(report.best_step)},
                           {"estimated_memory_bytes", static_cast<Index>(report.memory_bytes)},
                           {"sample", as_json(report.sample)},
                           {"tokens_per_second", report.tokens_per_second},
                           {"seconds", seconds},
                           {"data_notes", report.data_notes},
                           {"out", report.out.string()}},
                          context));
}

std::string describe_time(const TrainReport& report) {
  std::string text = fmt::format("{} steps in {}, {:.0f} tokens/s\n", report.steps_run,
                                 format_duration(report.step_seconds), report.tokens_per_second);
  for (std::size_t phase = 0; phase < phase_names.size(); ++phase) {
    const double seconds = report.profile.seconds[phase];
    if (static_cast<Phase>(phase) == Phase::adapters && seconds == 0) continue;
    text += fmt::format("  {:<26}{:8.1f} ms a step {:5.1f}%\n", phase_names[phase],
                        1000 * seconds / report.steps_run, 100 * seconds / report.step_seconds);
  }
  return text;
}

std::string describe_padding(const xdna_gemm::Context& context) {
  const auto [cpu, npu] = context.counters();
  std::string text = fmt::format("Padding was {:.0f}% of the NPU's work", 100 * padding_waste(context));
  if (cpu.flops > 0 && !context.npu_share()) {
    text += fmt::format(
        "; ragged edges, {:.0f}% of the GEMMs, ran on the CPU (a larger --batch leaves fewer, and "
        "--npu-share 1 none)",
        100 * cpu.flops / (cpu.flops + npu.flops));
  }
  return text + "\n";
}

Index count_matches(const std::vector<GivenAnswer>& answers) {
  return std::ranges::count(answers, true, &GivenAnswer::matches);
}

Json quiz_json(const QuizResults& quiz) {
  const auto& [questions, before, after] = quiz;
  Json misses = Json::array();
  for (std::size_t i = 0; i < after.size(); ++i) {
    if (after[i].matches) continue;
    misses.push_back({{"example", i + 1},
                      {"question", questions[i].text},
                      {"expected", questions[i].expected},
                      {"before", before.empty() ? Json() : Json(before[i].text)},
                      {"after", after[i].text}});
  }
  return {
      {"questions", questions.size()},
      {"exact_matches",
       {{"before", before.empty() ? Json() : Json(count_matches(before))}, {"after", count_matches(after)}}},
      {"misses", misses}};
}

std::string describe_quiz(const QuizResults& quiz) {
  constexpr std::size_t most_shown = 20;
  const Json results = quiz_json(quiz);
  const Json& misses = results["misses"];
  std::string text;
  for (std::size_t i = 0; i < std::min(misses.size(), most_shown); ++i) {
    text += fmt::format("Example {}\n", misses[i]["example"].dump());
    for (const char* part : {"question", "expected", "before", "after"}) {
      if (!misses[i][part].is_null()) text += fmt::format("  {:<10}{}\n", part, misses[i][part].dump());
    }
  }
  if (misses.size() > most_shown)
    text += fmt::format("and {} more misses, which --json lists\n", misses.size() - most_shown);
  return fmt::format(
      "{}Exact matches: {} of {}{}\n", text, count_matches(quiz.after), quiz.after.size(),
      quiz.before.empty() ? "" : fmt::format(", from {} before tuning", count_matches(quiz.before)));
}

}  // namespace

void print_training(const TrainReport& report, bool json) {
  const xdna_gemm::Context& context = report.context;
  if (json) return print_training_json(report, context);
  if (report.steps_run > 0) print(describe_time(report));
  print(fmt::format("GEMMs ran in {}\n", describe(context)));
  if (context.backend() != xdna_gemm::Backend::cpu) print(describe_padding(context));
  if (report.last_loss)
    print(fmt::format("Training loss at step {}: {:.4f}\n", report.steps_done, *report.last_loss));
  if (const auto& [before, after] = report.validation_loss; after) {
    print(fmt::format("Validation loss: {:.4f}{}\n", *after,
                      before ? fmt::format(", from {:.4f}", *before) : ""));
  }
  if (report.best_step == 0)
    print(
        "Nothing improved on the first validation loss, so step 0 is kept: try a lower --lr, or more data\n");
  else if (const auto step = report.best_step)
    print(fmt::format("Kept step {}, whose validation loss is the least: {:.4f}\n", *step,
                      report.validation_losses.at(*step)));
  print(fmt::format("Saved {} in {:.1f} s\n", report.out.string(), report.saving_seconds));
}

void print_evaluation(double loss, Index tokens, const DataNotes& notes, const QuizResults& quiz,
                      const xdna_gemm::Context& context, bool json) {
  if (json) {
    Json fields{{"loss", loss}, {"perplexity", std::exp(loss)}, {"tokens", tokens}, {"data_notes", notes}};
    if (!quiz.after.empty()) fields.update(quiz_json(quiz));
    return print_json(with_backend(fields, context));
  }
  if (!quiz.after.empty()) print(describe_quiz(quiz));
  print(fmt::format("Loss {:.4f} and perplexity {:.2f} over {} tokens, in {}\n", loss, std::exp(loss), tokens,
                    describe(context)));
}

void print_answer_json(const Conversation::Answer& answer) {
  print_json({{"text", answer.text},
              {"tokens", answer.tokens},
              {"whole", answer.is_whole},
              {"prompt_tokens", answer.prompt_tokens},
              {"cached_tokens", answer.cached_tokens},
              {"forgotten_turns", answer.forgotten_turns}});
}

void print_generation_json(const std::string& prompt, const std::string& text,
                           std::span<const Token> tokens) {
  print_json({{"prompt", prompt}, {"text", text}, {"tokens", std::vector(tokens.begin(), tokens.end())}});
}

void print_example(const Example& example, Index number, Index count, const DataNotes& notes,
                   const Tokenizer& tokenizer, bool json) {
  DecodeStream stream(tokenizer);
  std::string marked;
  for (std::size_t i = 0; i < example.tokens.size(); ++i) {
    if (example.scored[i] && (i == 0 || !example.scored[i - 1])) marked += "⟦";
    marked += stream.next(example.tokens[i]);
    if (example.scored[i] && (i + 1 == example.tokens.size() || !example.scored[i + 1])) marked += "⟧";
  }
  marked += stream.finish();
  if (json) {
    print_json({{"example", number},
                {"examples", count},
                {"text", marked},
                {"tokens", example.tokens},
                {"scored", example.scored},
                {"data_notes", notes}});
  } else {
    print(fmt::format("Example {} of {} has {} tokens, and the {} between ⟦ and ⟧ are scored:\n\n{}\n",
                      number, count, example.tokens.size(), std::ranges::count(example.scored, true),
                      marked));
  }
}

void print_merge(const std::filesystem::path& out, xdna_gemm::ElementType type, double bf16_error,
                 bool json) {
  const bool is_f32 = type == xdna_gemm::ElementType::f32;
  if (json)
    return print_json(
        {{"out", out.string()}, {"dtype", is_f32 ? "f32" : "bf16"}, {"bf16_error", bf16_error}});
  print(fmt::format("Saved {} in {}. Rounding it to bf16 {} an error of {:.0f}% of the adapter's change\n",
                    out.string(), is_f32 ? "f32" : "bf16", is_f32 ? "would add" : "added", 100 * bf16_error));
}

void print_export(const std::filesystem::path& out, GgufType type, const ExportReport& report,
                  const RunCommands& commands, bool json) {
  if (json) {
    return print_json({{"out", out.string()},
                       {"modelfile", report.modelfile ? Json(report.modelfile->string()) : Json()},
                       {"dtype", gguf_type_name(type)},
                       {"bytes", report.size_bytes},
                       {"context", report.context},
                       {"notes", report.notes},
                       {"llama_cpp", commands.llama_cpp},
                       {"ollama", or_null(commands.ollama)}});
  }
  for (const std::string& line : report.notes) note(line);
  print(fmt::format("Saved {}: {:.0f} MB in {}\nTo run it in llama.cpp:\n  {}\n", out.string(),
                    static_cast<double>(report.size_bytes) / 1e6, gguf_type_name(type), commands.llama_cpp));
  if (commands.ollama) print(fmt::format("In Ollama:\n  {}\n", *commands.ollama));
}

void print_tokenization(Index tokens, const std::filesystem::path& output, bool json) {
  if (json) {
    print_json({{"tokens", tokens}, {"output", output.string()}});
  } else {
    print(fmt::format("Wrote {} tokens to {}\n", tokens, output.string()));
  }
}

}  // namespace finetune::cli
