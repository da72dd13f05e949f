// chat, and eval --generate.
#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/finetune/workshop.hpp"

namespace finetune {
namespace {

struct Talk : ChatWorkshop {
  std::vector<nlohmann::json> chat(const std::string& input, const std::string& options = "") const {
    folder.file("questions", input);
    std::istringstream lines(
        succeed(R"("$0" chat --model model --temperature 0 --json --threads 1 <questions )" + options));
    std::vector<nlohmann::json> answers;
    for (std::string line; std::getline(lines, line);) answers.push_back(nlohmann::json::parse(line));
    return answers;
  }

  // The second answer depends on the first question.
  void learn_by_heart(const std::string& options) const {
    const auto example = [](const char* first, const char* last) {
      return fmt::format(
                 R"({{"messages": [{{"role": "user", "content": "{}"}}, {{"role": "assistant", "content": "ok"}},)"
                 R"( {{"role": "user", "content": "?"}}, {{"role": "assistant", "content": "{}"}}]}})",
                 first, last) +
             '\n';
    };
    folder.file("chats.jsonl", example("a", "x") + example("b", "y"));
    folder.file("held-out.jsonl", example("a", "x") + example("b", "z"));
    succeed(tune + "--validation-tokens 0 --steps 60 --out out " + options);
  }

  Talk() { write_llama_config(R"("max_position_embeddings": 200)"); }
};

TEST_CASE_FIXTURE(Talk, "a chat remembers its turns, and eval counts the answers that a tuning got right") {
  learn_by_heart("");
  const std::string evaluate =
      R"("$0" eval --model out --data held-out.jsonl --generate --threads 1 --before model)";
  const auto report = nlohmann::json::parse(succeed(evaluate + " --json"));
  CHECK(report.at("exact_matches") == nlohmann::json{{"before", 0}, {"after", 1}});
  REQUIRE(report.at("misses").size() == 1);
  for (const auto& [key, value] : {std::pair("question", "?"), {"expected", "z"}, {"after", "y"}})
    CHECK(report["misses"][0].at(key) == value);
  CHECK(holds(succeed(evaluate), "Exact matches: 1 of 2, from 0 before tuning"));

  succeed("cp out/model.safetensors model");
  CHECK(chat("a\n?\n").at(1).at("text") == "x");
  const auto answers = chat(
      "\xef\xbb\xbf"
      "b\r\n\r\n?");  // as Windows saves it
  CHECK(answers.at(1).at("text") == "y");
  CHECK(answers[1].at("cached_tokens") ==
        answers[0].at("prompt_tokens").get<std::size_t>() + answers[0].at("tokens").size());
  CHECK(succeed(R"(printf 'a\n?\n' | "$0" chat --model model --temperature 0)") == "ok\nx\n");
}

TEST_CASE_FIXTURE(Talk, "with an adapter, the answers from before are those of its base model") {
  succeed(tune + "--lora-rank 2 --steps 3 --out out");
  const auto first_miss = [&](const std::string& model) {
    return nlohmann::json::parse(
               succeed(R"("$0" eval --data chats.jsonl --tokens 3 --generate --json )" + model))
        .at("misses")
        .at(0);
  };
  const nlohmann::json tuned = first_miss("--adapter out");
  CHECK(tuned.at("before") == first_miss("--model model").at("after"));
  CHECK(tuned.at("before") != tuned.at("after"));
  check_refused(R"("$0" eval --model model --data data.txt --generate)", "is plain text");
}

TEST_CASE_FIXTURE(
    Talk, "a chat that fills the context forgets its earliest turns, and refuses a question past it") {
  const std::string question = std::string(70, '#') + "\n";
  const auto answers = chat(question + question + question, "--tokens 3 --system S");
  CHECK(answers.at(0).at("forgotten_turns") == 0);
  CHECK(answers.at(2).at("forgotten_turns") == 1);
  CHECK(answers[2].at("prompt_tokens") <= 197);
  folder.file("questions", std::string(300, '#'));
  check_refused(R"("$0" chat --model model <questions)", "shorten it");
}

TEST_CASE_FIXTURE(Talk, "a run picks a free folder, and the command that it prints chats with its result") {
  const std::string briefly = tune + "--lora-rank 2 --steps 1";
  CHECK(holds(succeed(briefly), " chat --adapter finetuned\n"));
  CHECK(holds(succeed(briefly), " export --adapter finetuned-2 --out finetuned-2/model.gguf\n"));
  CHECK(holds(succeed(briefly + " --overwrite"), "Saved finetuned-2 "));
  const std::string printed = succeed(briefly + R"( --out "it's \$HOME")");
  const std::size_t start = printed.find('\n', printed.find("To try it")) + 1;
  const std::string command = printed.substr(start, printed.find('\n', start) - start);
  CHECK(holds(succeed("echo Hello | " + command + " --tokens 2 --json"), "prompt_tokens"));
}

}  // namespace
}  // namespace finetune
