// xdna-finetune chat: a conversation, with a question on each line of the input.
#include <unistd.h>

#include <iostream>

#include "cli/commands.hpp"
#include "cli/report.hpp"
#include "run/console.hpp"
#include "run/conversation.hpp"
#include "run/stop_signals.hpp"

namespace finetune::cli {
namespace {

// Empty at the end of the input.
std::optional<std::string> read_question(bool is_typed) {
  for (std::string line;;) {
    if (is_typed) std::fputs("> ", stderr);
    if (!std::getline(std::cin, line)) return std::nullopt;
    if (line.starts_with("\xef\xbb\xbf")) line.erase(0, 3);
    if (line.ends_with('\r')) line.pop_back();
    if (line.find_first_not_of(" \t") != std::string::npos) return line;
  }
}

// Returns the signal that cut the answer short, or 0.
int take_turn(Conversation& conversation, const std::string& question, bool json) {
  StopSignals::forget();
  const StopSignals signals;
  const Conversation::Answer answer = conversation.ask(question, [&](std::string_view piece) {
    if (!json) print(piece);
    return StopSignals::received() == 0;
  });
  json ? print_answer_json(answer) : print("\n");
  if (answer.forgotten_turns > 0)
    note(fmt::format("The model's context is full, so it forgot the earliest turns: {}",
                     answer.forgotten_turns));
  if (!answer.is_whole && StopSignals::received() == 0)
    note("The answer was cut short, by --tokens or by the model's context");
  return StopSignals::received();
}

}  // namespace

ExitStatus execute(const ChatCommand& command) {
  check_sampling(command.sampling);
  const ModelText text{command.model, command.adapter};
  const Backends backends = command.backend.with_default_share().open(text.config);
  const FrozenModel frozen(text, command.adapter, backends);
  Decoder decoder(frozen.weights, backends, frozen.adapter_or_null());
  Conversation conversation(text, decoder, command.system, command.sampling);

  const bool is_typed = ::isatty(STDIN_FILENO) != 0;
  if (is_typed) note("Type a question. Ctrl-C stops an answer, and Ctrl-D ends the chat.");
  while (const std::optional<std::string> question = read_question(is_typed)) {
    try {
      const int signal = take_turn(conversation, *question, command.json);
      if (signal != 0 && !(signal == SIGINT && is_typed)) return static_cast<ExitStatus>(128 + signal);
    } catch (const xdna_gemm::Error& error) {
      if (!is_typed) throw;
      note(fmt::format("xdna-finetune: {}",
                       error.what()));  // one bad question should not cost the conversation
    }
  }
  if (is_typed) note("");
  return ExitStatus::done;
}

}  // namespace finetune::cli
