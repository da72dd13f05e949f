#include "text/chat_template.hpp"

#include <algorithm>

#include "support/parse_json.hpp"
#include "text/special_tokens.hpp"
#include "text/unicode.hpp"

namespace finetune {
namespace {

namespace fs = std::filesystem;
using json = xdna_gemm::InputJson;

constexpr std::uint64_t max_template_file_bytes = std::uint64_t{64} << 20;

json read_if_present(const fs::path& file) {
  return fs::exists(file) ? xdna_gemm::read_json_object(file, max_template_file_bytes) : json::object();
}

// By their names. As in Transformers, the file of its own comes first.
json template_sources(const fs::path& folder, const json& settings) {
  if (const fs::path file = folder / "chat_template.jinja"; fs::exists(file)) {
    const std::string text = xdna_gemm::read_file(file, max_template_file_bytes);
    if (find_invalid_utf8(text)) xdna_gemm::fail_damaged(file, "it is not UTF-8");
    return {{"default", text.substr(text.starts_with("\xef\xbb\xbf") ? 3 : 0)}};
  }
  const json listed = settings.value("chat_template", json());
  if (listed.is_string()) return {{"default", listed}};
  json sources = listed.is_null() ? json() : json::object();
  for (const json& entry : listed) {
    if (entry.contains("name") && entry["name"].is_string() && entry.contains("template") &&
        entry["template"].is_string())
      sources[entry["name"].get<std::string>()] = entry["template"];
  }
  return sources;
}

// GPT-2's pattern cuts the line ends that close a prompt in another way once a word follows them. Straight
// after a special token they stay scored, since checkpoints hold their data's fingerprint.
void unscore_line_ends(Example& example, std::size_t at, std::string_view answer,
                       const Tokenizer& tokenizer) {
  while (at < example.tokens.size() && !example.scored[at]) ++at;
  const auto is_line_ends = [&] {
    return at < example.tokens.size() &&
           tokenizer.bytes(example.tokens[at]).find_first_not_of('\n') == answer.npos;
  };
  if (at == 0 || answer.starts_with('\n') || !is_line_ends() || tokenizer.is_special(example.tokens[at - 1]))
    return;
  for (; is_line_ends(); ++at) example.scored[at] = false;
}

// What follows an answer is encoded after that one's end token, which may take in white space, or spare a
// prefix.
void append_exchange(Example& example, const std::string& context, const std::string& answer,
                     std::string_view breaker, const Tokenizer& tokenizer) {
  const std::size_t start = example.tokens.size();
  if (start == 0) {
    example.append(tokenizer, context, answer, breaker);
  } else {
    const AddedToken* const end = tokenizer.find_added(example.tokens.back());
    if (end == nullptr) {
      fail(ErrorCode::unsupported,
           "the tokenizer does not find the end token after an answer, so no model could learn to stop: set "
           "its "
           "\"normalized\" to false in the tokenizer's files");
    }
    example.tokens.pop_back();
    example.append(tokenizer, end->text + context, answer, breaker);
    example.scored[start - 1] = true;
  }
  unscore_line_ends(example, start, answer, tokenizer);
}

}  // namespace

void Example::append(const Tokenizer& tokenizer, const std::string& lead, const std::string& text,
                     std::string_view breaker) {
  const std::vector<Token> both = tokenizer.encode(lead + text, breaker);
  const std::vector<Token> alone = text.empty() ? both : tokenizer.encode(lead, breaker);
  scored.resize(tokens.size() + (std::ranges::mismatch(both, alone).in1 - both.begin()), false);
  tokens.insert(tokens.end(), both.begin(), both.end());
  scored.resize(tokens.size(), true);
}

bool has_chat_template(const fs::path& folder) {
  return !template_sources(folder, read_if_present(folder / "tokenizer_config.json")).is_null();
}

ChatTemplate::ChatTemplate(const fs::path& folder, Tokenizer tokenizer)
    : folder_(folder), tokenizer_(std::move(tokenizer)), helper_(std::make_shared<xdna_gemm::cli::Helper>()) {
  json settings = read_if_present(folder / "tokenizer_config.json");
  json setup{{"sources", template_sources(folder, settings)},
             {"variables", json::object()},
             {"added", json::object()}};
  if (setup["sources"].is_null()) return;
  if (!settings.contains("added_tokens_decoder"))
    settings.update(read_if_present(folder / "special_tokens_map.json"));
  const SpecialTokens special = list_special_tokens(settings);
  for (const SpecialToken& token : special.tokens) {
    if (token.has_role) setup["variables"][token.key] = token.text;
  }
  for (const AddedToken& token : tokenizer_.added_tokens()) setup["added"][token.text] = token.special;
  setup["end_of_text"] = special.end_of_text;
  setup_ = json(setup.dump()).dump();
}

void ChatTemplate::ask(std::string_view arguments, const std::function<void(std::string_view)>& visit) const {
  if (!exists()) {
    fail(ErrorCode::unsupported,
         "the model in {} has no chat template: add a chat_template.jinja, or use its instruction-tuned "
         "version, or plain text",
         folder_.string());
  }
  helper_->ask(fmt::format(R"({{"setup": {}, {}}})", setup_, arguments), visit);
}

Token ChatTemplate::end_of_turn() const {
  Token end = 0;
  ask(R"("job": "end_of_turn")",
      [&](std::string_view line) { end = tokenizer_.encode(json::parse(line).get<std::string>()).at(0); });
  return end;
}

void ChatTemplate::encode(std::span<const ChatRequest> chats, const Visit& visit) const {
  std::string list;
  for (const ChatRequest& chat : chats) list.append(list.empty() ? "" : ",").append(chat.json);
  std::size_t done = 0;
  try {
    ask(fmt::format(R"("job": "render_chats", "chats": [{}])", list), [&](std::string_view line) {
      const json reply = json::parse(line);
      auto pieces = reply.at("pieces").get<std::vector<std::string>>();
      pieces.emplace_back();  // no answer follows the last context
      Example example;
      const auto breaker = reply.at("breaker").get<std::string>();
      for (std::size_t i = 0; i + 1 < pieces.size(); i += 2)
        append_exchange(example, pieces[i], pieces[i + 1], breaker, tokenizer_);
      if (example.tokens.empty() || example.scored.front())
        fail(ErrorCode::bad_file, "the chat template puts nothing before the answer: add a question");
      visit(example, reply.at("notes").get<std::vector<std::string>>());
      ++done;
    });
  } catch (const xdna_gemm::Error& error) {
    fail(error.code(), "{}: {}", chats[std::min(done, chats.size() - 1)].place, error.what());
  }
}

std::vector<Token> ChatTemplate::encode_prompt(std::span<const Message> messages) const {
  json list = json::array();
  for (const auto& [role, content] : messages) {
    if (const auto offset = find_invalid_utf8(content))
      fail(ErrorCode::invalid_argument, "the text is not UTF-8 at byte {}", *offset);
    list.push_back({{"role", role}, {"content", content}});
  }
  std::vector<Token> tokens;
  const json chat{
      {"messages", list}, {"scored", json::array()}, {"options", json::object()}, {"is_pair", false}};
  encode(std::array{ChatRequest{chat.dump(), "the prompt"}},
         [&](const Example& example, auto) { tokens = example.tokens; });
  return tokens;
}

}  // namespace finetune
