// Writes Hugging Face's tokenizer.json, one token or merge to a line.
#include <fmt/core.h>

#include <algorithm>

#include "base/json_string.h"
#include "model/tokenizer/tokenizer_spec.h"

namespace triax::model {
namespace {

// The inside of an array or object whose closing bracket is indented by `depth` levels.
std::string json_lines(const std::vector<std::string>& items, size_t depth) {
  const std::string indent(2 * depth, ' ');
  std::string json;
  for (const std::string& item : items) {
    json += fmt::format("{}\n  {}{}", json.empty() ? "" : ",", indent, item);
  }
  return json.empty() ? json : json + '\n' + indent;
}

std::string byte_level_json(bool add_prefix_space, bool use_regex) {
  return fmt::format(
      R"({{"type": "ByteLevel", "add_prefix_space": {}, "trim_offsets": true, "use_regex": {}}})",
      add_prefix_space, use_regex);
}

std::string pre_tokenizer_json(const SplitRules& rules) {
  std::vector<std::string> steps;
  steps.reserve(rules.patterns.size() + 1);
  for (const std::string& pattern : rules.patterns) {
    steps.push_back(fmt::format(
        R"({{"type": "Split", "pattern": {{"Regex": {}}}, "behavior": "Isolated", "invert": false}})",
        json_string(pattern)));
  }
  steps.push_back(byte_level_json(rules.add_prefix_space, rules.gpt2_pattern));
  if (steps.size() == 1) return steps[0];
  return fmt::format(R"({{"type": "Sequence", "pretokenizers": [{}]}})", json_lines(steps, 1));
}

std::string added_tokens_json(const std::vector<AddedToken>& tokens) {
  std::vector<std::string> items;
  items.reserve(tokens.size());
  for (const AddedToken& token : tokens) {
    items.push_back(fmt::format(R"({{"id": {}, "content": {}, "single_word": {}, "lstrip": {}, )"
                                R"("rstrip": {}, "normalized": {}, "special": {}}})",
                                token.id, json_string(token.text), token.single_word, token.lstrip,
                                token.rstrip, token.normalized, token.special));
  }
  return json_lines(items, 1);
}

std::string vocabulary_json(const Vocabulary& vocabulary) {
  std::vector<std::string> items;
  for (int32_t id = 0; id < vocabulary.end_id(); ++id) {
    const std::string_view spelling = vocabulary.spelling(id);
    if (!spelling.empty()) items.push_back(fmt::format("{}: {}", json_string(spelling), id));
  }
  return json_lines(items, 2);
}

// As "left right", the form that old and new versions of Hugging Face's library both read.
std::string merges_json(const TokenizerSpec& spec) {
  std::vector<std::string> items;
  items.reserve(spec.merges.size());
  for (const Merge& merge : spec.merges) {
    items.push_back(json_string(fmt::format("{} {}", spec.vocabulary.spelling(merge.left),
                                            spec.vocabulary.spelling(merge.right))));
  }
  return json_lines(items, 2);
}

// A frame that came from elsewhere than a post-processor of this version gets a template.
std::string post_processor_json(const TokenizerSpec& spec, bool with_frame) {
  if (!with_frame) return "null";
  if (spec.post_processor != "null" || spec.frame.before.size() != 1) return spec.post_processor;
  const auto start = std::ranges::find(spec.added_tokens, spec.frame.before[0], &AddedToken::id);
  if (start == spec.added_tokens.end()) return "null";
  const std::string name = json_string(start->text);
  const auto framed = [&](char sequence, int type) {
    return fmt::format(R"({{"SpecialToken": {{"id": {0}, "type_id": {2}}}}}, )"
                       R"({{"Sequence": {{"id": "{1}", "type_id": {2}}}}})",
                       name, sequence, type);
  };
  return fmt::format(R"({{"type": "TemplateProcessing", "single": [{0}], "pair": [{0}, {1}], )"
                     R"("special_tokens": {{{2}: {{"id": {2}, "ids": [{3}], "tokens": [{2}]}}}}}})",
                     framed('A', 0), framed('B', 1), name, start->id);
}

}  // namespace

std::string write_tokenizer(const TokenizerSpec& spec, bool with_frame) {
  return fmt::format(R"({{
  "version": "1.0",
  "truncation": null,
  "padding": null,
  "added_tokens": [{}],
  "normalizer": {},
  "pre_tokenizer": {},
  "post_processor": {},
  "decoder": {},
  "model": {{
    "type": "BPE",
    "dropout": null,
    "unk_token": null,
    "continuing_subword_prefix": null,
    "end_of_word_suffix": null,
    "fuse_unk": false,
    "byte_fallback": false,
    "ignore_merges": {},
    "vocab": {{{}}},
    "merges": [{}]
  }}
}}
)",
                     added_tokens_json(spec.added_tokens), spec.nfc ? R"({"type": "NFC"})" : "null",
                     pre_tokenizer_json(spec.split), post_processor_json(spec, with_frame),
                     byte_level_json(true, true), spec.ignore_merges,
                     vocabulary_json(spec.vocabulary), merges_json(spec));
}

}  // namespace triax::model
