#include "text/chat_template.hpp"

#include <algorithm>
#include <array>

#include "fingerprint.hpp"
#include "support/parse_json.hpp"
#include "text/unicode.hpp"

namespace finetune {

// A conversation is `begin`, and then for each turn: open, the speaker, close, the content, end, after.
struct ChatForm {
  std::string_view begin;
  std::string_view open;
  std::string_view close;
  std::string_view end;
  std::string_view after;
  bool strips_content = false;
  std::string_view system_lead;  // if set, there is always a system turn, and it starts so
  std::string_view last_answer_lead;
};

namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t max_template_file_bytes = std::uint64_t{64} << 20;

constexpr ChatForm chatml{.open = "<|im_start|>", .close = "\n", .end = "<|im_end|>", .after = "\n"};
constexpr ChatForm llama3{.begin = "<|begin_of_text|>",
                          .open = "<|start_header_id|>",
                          .close = "<|end_header_id|>\n\n",
                          .end = "<|eot_id|>",
                          .strips_content = true};

constexpr ChatForm with(ChatForm form, std::string_view ChatForm::* part, std::string_view text) {
  form.*part = text;
  return form;
}

constexpr ChatForm thinking_chatml = with(chatml, &ChatForm::last_answer_lead, "<think>\n\n</think>\n\n");

// Llama 3.2's template would put today's date, and a run that is resumed tomorrow would have other data. This
// is the date that it gives where it has no clock.
constexpr ChatForm dated_llama3 = with(llama3, &ChatForm::system_lead,
                                       "Cutting Knowledge Date: December 2023\nToday Date: 26 Jul 2024\n\n");

// Of each template, stripped, with line feeds for its \n, and without its default system prompt.
constexpr std::pair<std::string_view, const ChatForm*> known_templates[] = {
    {"1af44de32e8cf310", &chatml},           // plain
    {"cc7c4f54647063c9", &chatml},           // the same, after a default for add_generation_prompt
    {"8236767122070854", &chatml},           // SmolLM2 and Qwen2
    {"482d3427a84351fd", &chatml},           // Qwen2.5
    {"d8aaa5d4da866a46", &chatml},           // Qwen3 Instruct 2507
    {"608e67c93905a4f0", &thinking_chatml},  // Qwen3
    {"a8319fd0d690a79f", &llama3},           // Llama 3
    {"0b307093679451c5", &dated_llama3},     // Llama 3.1
    {"90102d95c7a979bf", &dated_llama3}};    // Llama 3.2

constexpr std::array<std::string_view, 3> speaker_names{"system", "user", "assistant"};

// As in Transformers, the file of its own comes first.
std::optional<std::string> template_text(const fs::path& folder) {
  if (fs::exists(folder / "chat_template.jinja"))
    return replace_all(xdna_gemm::read_file(folder / "chat_template.jinja", max_template_file_bytes), "\r\n",
                       "\n");
  if (!fs::exists(folder / "tokenizer_config.json")) return std::nullopt;
  const xdna_gemm::InputJson listed =
      xdna_gemm::read_json_object(folder / "tokenizer_config.json", max_template_file_bytes)
          .value("chat_template", xdna_gemm::InputJson());
  if (listed.is_null()) return std::nullopt;
  if (listed.is_string()) return listed.get<std::string>();
  for (const xdna_gemm::InputJson& entry : listed) {
    if (entry.contains("template") && entry["template"].is_string() && entry.contains("name") &&
        entry["name"] == "default")
      return entry["template"].get<std::string>();
  }
  return "";
}

// Plain text only: anything that Jinja might read as code leaves the template unknown.
std::optional<std::string> find_default_system_prompt(std::string_view text) {
  constexpr std::string_view opening = "<|im_start|>system\n";
  for (std::size_t at = 0; (at = text.find(opening, at)) != std::string_view::npos;) {
    at += opening.size();
    const std::size_t end = text.find_first_of("'\"\\{}<", at);
    if (end != std::string_view::npos && end > at && text.substr(end).starts_with(chatml.end))
      return std::string(text.substr(at, end - at));
  }
  return std::nullopt;
}

std::string header_of(const ChatForm& form, Speaker speaker) {
  return fmt::format("{}{}{}", form.open, speaker_names[static_cast<std::size_t>(speaker)], form.close);
}

}  // namespace

void Example::append(const Tokenizer& tokenizer, const std::string& lead, const std::string& text) {
  const std::vector<Token> both = tokenizer.encode(lead + text);
  const std::vector<Token> alone = text.empty() ? both : tokenizer.encode(lead);
  scored.resize(tokens.size() + (std::ranges::mismatch(both, alone).in1 - both.begin()), false);
  tokens.insert(tokens.end(), both.begin(), both.end());
  scored.resize(tokens.size(), true);
}

ChatTemplate::ChatTemplate(const fs::path& model_folder, Tokenizer tokenizer)
    : folder_(model_folder), tokenizer_(std::move(tokenizer)) {
  const std::optional<std::string> source = template_text(model_folder);
  exists_ = source.has_value();
  if (!source || find_invalid_utf8(*source)) return;
  std::string text = replace_all(stripped(*source), "\\n", "\n");
  default_system_prompt_ = find_default_system_prompt(text);
  if (default_system_prompt_) text = replace_all(text, *default_system_prompt_, "");
  for (const auto& [known, its_form] : known_templates) {
    if (known == fingerprint(text)) form_ = its_form;
  }
}

const ChatForm& ChatTemplate::form() const {
  if (!exists_) {
    fail(ErrorCode::unsupported,
         "the model in {} has no chat template: use its instruction-tuned version, or plain text",
         folder_.string());
  }
  if (form_ == nullptr) {
    fail(ErrorCode::unsupported,
         "the chat template in {} is none of the ChatML and Llama 3 ones that are built in: {}",
         folder_.string(), python_route_advice);
  }
  return *form_;
}

Token ChatTemplate::end_of_turn() const {
  const std::vector<Token> end = tokenizer_.encode(form().end);
  if (end.size() != 1 || tokenizer_.encode(form().open).size() != 1) {
    fail(ErrorCode::unsupported,
         "the tokenizer in {} has no single tokens for {} and {}, so answers cannot be marked: {}",
         folder_.string(), form().open, form().end, python_route_advice);
  }
  return end.front();
}

// A turn starts and ends with a token of its own, so each can be encoded alone.
Example ChatTemplate::encode(std::span<const Message> messages) const {
  const ChatForm& form = this->form();
  end_of_turn();
  std::vector<Message> turns(messages.begin(), messages.end());
  const bool lacks_system = turns.empty() || turns.front().speaker != Speaker::system;
  if (lacks_system && (default_system_prompt_ || !form.system_lead.empty()))
    turns.insert(turns.begin(), {Speaker::system, default_system_prompt_.value_or("")});

  Example example;
  example.append(tokenizer_, std::string(form.begin));
  for (const Message& turn : turns) {
    std::string content(form.strips_content ? stripped(turn.content) : turn.content);
    if (&turn == &turns.front()) content.insert(0, form.system_lead);
    if (!form.last_answer_lead.empty() && turn.speaker == Speaker::assistant) {
      if (content.find("</think>") != std::string::npos)
        fail(ErrorCode::unsupported, "an answer holds </think>, which this template rewrites: {}",
             python_route_advice);
      const bool follows_question = std::ranges::count(turns, Speaker::user, &Message::speaker) > 0;
      if (&turn == &turns.back() && follows_question)
        content.replace(0, content.find_first_not_of('\n'), form.last_answer_lead);
    }
    content += form.end;
    const std::string header = header_of(form, turn.speaker);
    turn.scored ? example.append(tokenizer_, header, content) : example.append(tokenizer_, header + content);
    example.append(tokenizer_, std::string(form.after));
  }
  return example;
}

std::vector<Token> ChatTemplate::encode_prompt(std::span<const Message> messages) const {
  Example example = encode(messages);
  example.append(tokenizer_, header_of(form(), Speaker::assistant));
  return example.tokens;
}

}  // namespace finetune
