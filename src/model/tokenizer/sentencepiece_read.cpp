// Reads the normalizer and the pre-tokenizer of a SentencePiece-style tokenizer.json.
#include <utility>

#include "base/error.h"
#include "model/tokenizer/sentencepiece.h"
#include "model/tokenizer/tokenizer_files.h"

namespace triax::model {
namespace {

bool has_text(JsonValue step, std::string_view key, std::string_view text) {
  return member_or<std::string_view>(step, key, "") == text;
}

bool has_pattern(JsonValue step, std::string_view text) {
  return has_text(required_member(step, "pattern"), "String", text);
}

[[noreturn]] void refuse_step(std::string_view role, JsonValue step) {
  throw InputError(
      "the {} {} is not supported; with byte_fallback, triax reads only steps that "
      "turn spaces into {} or put one before the text, as in Llama 2 and Gemma",
      role, simdjson::minify(step).substr(0, 200), space_mark);
}

// Version 1.0 of the format has it among the pre-tokenizers, and 2.0 apart.
void read_metaspace(JsonValue step, SentencePieceRules& rules) {
  using enum SentencePieceRules::Prefix;
  const std::string_view usual = member_or(step, "add_prefix_space", true) ? "always" : "never";
  const auto scheme = member_or(step, "prepend", member_or(step, "prepend_scheme", usual));
  if (type_of(step) != "Metaspace" || !has_text(step, "replacement", space_mark) ||
      member_or<std::string_view>(step, "whitespace_match", "only_space") != "only_space" ||
      (scheme != "first" && scheme != "always" && scheme != "never")) {
    refuse_step("pre_tokenizer", step);
  }
  rules.prefix = scheme == "never" ? never : (scheme == "first" ? first : always);
}

void read_normalizers(JsonValue root, SentencePieceRules& rules) {
  for (const JsonValue step : steps_of(member(root, "normalizer"), "normalizers")) {
    if (type_of(step) == "Prepend" && has_text(step, "prepend", space_mark) &&
        !rules.normalizer_prepends) {
      rules.normalizer_prepends = true;
    } else if (type_of(step) == "Replace" && has_pattern(step, " ") &&
               has_text(step, "content", space_mark)) {
      rules.normalizer_replaces = true;
    } else {
      refuse_step("normalizer", step);
    }
  }
  if (rules.normalizer_prepends && !rules.normalizer_replaces) {
    refuse_step("normalizer", required_member(root, "normalizer"));
  }
}

}  // namespace

SentencePieceRules read_sentencepiece_rules(JsonValue root) {
  SentencePieceRules rules;
  read_normalizers(root, rules);
  const auto apart = member(root, "piece_normalizer");
  if (apart) read_metaspace(*apart, rules);
  bool has_metaspace = apart.has_value();
  for (const JsonValue step : steps_of(member(root, "pre_tokenizer"), "pretokenizers")) {
    const bool is_split = type_of(step) == "Split" && !member_or(step, "invert", false);
    if (is_split && has_pattern(step, " ") && rules.normalizer_replaces) continue;  // none is left
    if (is_split && has_metaspace && has_pattern(step, space_mark) &&
        has_text(step, "behavior", "MergedWithNext")) {
      rules.splits_before_spaces = true;
      continue;
    }
    if (std::exchange(has_metaspace, true)) refuse_step("pre_tokenizer", step);
    read_metaspace(step, rules);
    rules.splits_before_spaces = member_or(step, "split", true);
  }
  if (!has_metaspace && !rules.normalizer_replaces) {
    throw InputError("has {} in its vocabulary, but no step that turns spaces into it", space_mark);
  }
  return rules;
}

void check_sentencepiece_model(const TokenizerSpec& spec) {
  if (spec.ignore_merges) throw InputError("ignore_merges is not supported beside byte_fallback");
  for (const Merge& merge : spec.merges) {
    for (const int32_t id : {merge.left, merge.right}) {
      if (!fallback_byte_of(spec.vocabulary.spelling(id))) continue;
      throw InputError("a merge of the fallback token {} is not supported",
                       spec.vocabulary.spelling(id));
    }
  }
}

}  // namespace triax::model
