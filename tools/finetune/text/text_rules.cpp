#include "text/text_rules.hpp"

#include "text/special_tokens.hpp"

namespace finetune {
namespace {

using xdna_gemm::InputJson;

// A Sequence's, or the one, or none.
InputJson steps_of(const InputJson& stage, const char* list, const TokenizerFile& file) {
  if (field(stage, "type") != "Sequence")
    return stage.is_null() ? InputJson::array() : InputJson::array({stage});
  if (!field(stage, list).is_array()) file.refuse(list, field(stage, list));
  return stage[list];
}

bool finds_spaces(const InputJson& step) { return field(field(step, "pattern"), "String") == " "; }

// ByteLevel with its own pattern, perhaps after Digits; or with none, after a Split.
TextRules read_byte_level(const InputJson& normalizers, const InputJson& steps, const TokenizerFile& file) {
  TextRules rules;
  if (steps.empty() || steps.size() > 2) file.refuse("pre_tokenizer", steps.empty() ? InputJson() : steps);
  const InputJson& first = steps.front();
  const InputJson& last = steps.back();
  if (field(last, "type") != "ByteLevel") file.refuse("pre_tokenizer", last);
  file.refuse_options(last, {"add_prefix_space"});
  const bool has_split = field(first, "type") == "Split";
  if ((field(last, "use_regex") == false) != has_split) file.refuse("use_regex", has_split);
  if (has_split) {
    const InputJson& expression = field(first.at("pattern"), "Regex");
    const auto pattern = find_word_pattern(expression.is_string() ? expression.get<std::string>() : "");
    if (!pattern) file.refuse("the pre_tokenizer's pattern", expression);
    // Each pattern matches at every character, so removing what lies between its matches removes nothing.
    const InputJson& behavior = field(first, "behavior");
    if (behavior != "Isolated" && !(behavior == "Removed" && field(first, "invert") == true))
      file.refuse("behavior", behavior);
    rules.pattern = *pattern;
  } else if (steps.size() == 2) {
    if (field(first, "type") != "Digits" || field(first, "individual_digits") != true)
      file.refuse("pre_tokenizer", first);
    rules.splits_digits = true;
  }
  for (const InputJson& step : normalizers) {
    if (field(step, "type") != "NFC") file.refuse("normalizer", step);
    rules.composes = true;
  }
  return rules;
}

Prefix prefix_of(const InputJson& metaspace, const TokenizerFile& file) {
  const InputJson& scheme = field(metaspace, "prepend_scheme");
  if (scheme == "never" || field(metaspace, "add_prefix_space") == false) return Prefix::never;
  if (scheme == "first") return Prefix::first;
  if (scheme != "always" && !scheme.is_null()) file.refuse("prepend_scheme", scheme);
  return Prefix::always;
}

// The normalizer or Metaspace must turn spaces into marks. After that, Gemma's Split finds none.
TextRules read_byte_fallback(const InputJson& normalizers, const InputJson& steps,
                             const TokenizerFile& file) {
  TextRules rules{.falls_back_to_bytes = true};
  for (const InputJson& step : normalizers) {
    if (field(step, "type") == "Prepend" && field(step, "prepend") == space_mark && !rules.prepends_mark) {
      rules.prepends_mark = true;
    } else if (field(step, "type") == "Replace" && finds_spaces(step) &&
               field(step, "content") == space_mark) {
      rules.marks_spaces = true;
    } else {
      file.refuse("normalizer", step);
    }
  }
  if (steps.size() > 1) file.refuse("pre_tokenizer", steps);
  const InputJson step = steps.empty() ? InputJson() : steps.front();
  if (field(step, "type") == "Metaspace" && field(step, "replacement") == space_mark) {
    rules.prefix = prefix_of(step, file);
    rules.splits_at_spaces = field(step, "split") != false;
    return rules;
  }
  const bool is_idle = field(step, "type") == "Split" && finds_spaces(step) && !is_set(field(step, "invert"));
  if (!rules.marks_spaces || !(step.is_null() || is_idle)) file.refuse("pre_tokenizer", step);
  return rules;
}

}  // namespace

const InputJson& field(const InputJson& object, const char* key) {
  static const InputJson null;
  return object.contains(key) ? object[key] : null;
}

bool is_set(const InputJson& option) {
  if (option.is_string()) return !option.get_ref<const std::string&>().empty();
  return !option.is_null() && option != false && option != 0;
}

void TokenizerFile::refuse(std::string_view part, const InputJson& value) const {
  const InputJson& name = value.contains("type") ? value["type"] : value;
  fail(ErrorCode::unsupported,
       "{}: {} is {}, but only BPE is supported, on bytes as in GPT-2, Llama 3 and Qwen, or falling back to "
       "them "
       "as in Llama 2 and Gemma",
       path.string(), part, name.is_structured() ? fmt::format("an {}", name.type_name()) : name.dump());
}

void TokenizerFile::refuse_options(const InputJson& object,
                                   std::initializer_list<const char*> options) const {
  for (const char* option : options) {
    if (is_set(field(object, option))) refuse(option, object[option]);
  }
}

TextRules read_text_rules(const InputJson& root, const TokenizerFile& file) {
  const InputJson normalizers = steps_of(field(root, "normalizer"), "normalizers", file);
  const InputJson steps = steps_of(field(root, "pre_tokenizer"), "pretokenizers", file);
  const bool is_byte_level = !steps.empty() && field(steps.back(), "type") == "ByteLevel";
  if (is_byte_level || !is_set(field(root.at("model"), "byte_fallback")))
    return read_byte_level(normalizers, steps, file);
  file.refuse_options(root["model"], {"ignore_merges"});
  return read_byte_fallback(normalizers, steps, file);
}

TextRules as_class_has_them(const TextRules& rules, const InputJson& settings,
                            const InputJson& model_config) {
  const InputJson& type = field(model_config, "model_type");
  if (type == "mistral" || type == "phi3" || type == "granite" || type == "granitemoehybrid")
    return rules;  // AutoTokenizer ignores the class that these name
  const std::string name = tokenizer_class(settings);
  if (name.starts_with("Gemma")) return {.falls_back_to_bytes = true, .marks_spaces = true};
  if (!name.starts_with("Llama")) return rules;
  const Prefix prefix = field(settings, "add_prefix_space") == false ? Prefix::never
                        : is_set(field(settings, "legacy"))          ? Prefix::always
                                                                     : Prefix::first;
  return {.falls_back_to_bytes = true, .prefix = prefix};
}

}  // namespace finetune
