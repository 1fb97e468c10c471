// Reads tokenizer.json. A setting that would make our ids differ from Hugging Face's is refused by
// name.
#include <optional>

#include "base/error.h"
#include "model/tokenizer/sentencepiece.h"
#include "model/tokenizer/splitter.h"
#include "model/tokenizer/tokenizer_files.h"

namespace triax::model {
namespace {

bool read_nfc(JsonValue root) {
  const std::vector<JsonValue> steps = steps_of(member(root, "normalizer"), "normalizers");
  for (const JsonValue step : steps) {
    if (type_of(step) == "NFC") continue;
    refuse_setting(fmt::format("the normalizer {}", type_of(step)), "NFC or no normalizer");
  }
  return !steps.empty();
}

SplitStep read_split_step(JsonValue step) {
  if (type_of(step) == "Digits") {
    return {member_or(step, "individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)"};
  }
  if (type_of(step) != "Split") {
    refuse_setting(fmt::format("the pre_tokenizer {} in this place", type_of(step)),
                   "any Split and Digits steps and then one ByteLevel");
  }
  const auto regex = member(required_member(step, "pattern"), "Regex");
  const auto behavior = member_or<std::string_view>(step, "behavior", "Isolated");
  if (!regex || (behavior != "Isolated" && behavior != "Removed")) {
    refuse_setting("the pre_tokenizer " + simdjson::minify(step),
                   "a Split that has a Regex pattern, and behavior Isolated or Removed");
  }
  const std::string_view source = regex->is_object() ? required_member(*regex, "pattern") : *regex;
  if (source != gpt2_pattern_source) const Pattern compiles(source);
  SplitStep split{std::string(source)};
  if (behavior == "Isolated") return split;
  if (!member_or(step, "invert", false)) {
    split.keep = SplitStep::Keep::gaps;
  } else if (!is_word_pattern(source)) {
    split.keep = SplitStep::Keep::matches;
  }
  return split;
}

// Version 1.0 of the format ends the steps with ByteLevel. Version 2.0 marks the model instead.
SplitRules read_split_rules(JsonValue root, JsonValue model) {
  std::vector<JsonValue> steps = steps_of(member(root, "pre_tokenizer"), "pretokenizers");
  SplitRules rules{.gpt2_pattern = false};
  if (!steps.empty() && type_of(steps.back()) == "ByteLevel") {
    rules.add_prefix_space = member_or(steps.back(), "add_prefix_space", false);
    rules.gpt2_pattern = member_or(steps.back(), "use_regex", true);
    steps.pop_back();
  } else if (!member_or(model, "byte_level", false)) {
    refuse_setting(steps.empty() ? "a null pre_tokenizer"
                                 : fmt::format("the pre_tokenizer {}", type_of(steps.back())),
                   "ByteLevel as the last pre_tokenizer");
  }
  for (const JsonValue step : steps) rules.steps.push_back(read_split_step(step));
  if (!rules.gpt2_pattern && !rules.add_prefix_space && !rules.steps.empty() &&
      rules.steps.back().pattern == gpt2_pattern_source &&
      rules.steps.back().keep == SplitStep::Keep::all) {
    rules.steps.pop_back();
    rules.gpt2_pattern = true;
  }
  if (const auto step = member(root, "piece_normalizer")) {
    if (type_of(*step) != "PrefixSpace" || !rules.steps.empty()) {
      refuse_setting(fmt::format("the piece_normalizer {} in this place", type_of(*step)),
                     "PrefixSpace before GPT-2's pattern, or no piece_normalizer");
    }
    rules.add_prefix_space = true;
  }
  return rules;
}

// Whether every byte that UTF-8 can hold has a token.
bool covers_utf8(const Vocabulary& vocabulary) {
  for (int byte = 0; byte <= 0xf4; ++byte) {
    if (byte == 0xc0 || byte == 0xc1) continue;
    if (!vocabulary.find(spell_byte(byte))) return false;
  }
  return true;
}

void read_model(JsonValue model, TokenizerSpec& spec) {
  if (member_or(model, "dropout", 0.0) != 0) refuse_setting("dropout", "dropout null");
  for (const std::string_view key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!member_or<std::string_view>(model, key, "").empty()) refuse_setting(key, "none");
  }
  spec.ignore_merges = member_or(model, "ignore_merges", false);
  spec.vocabulary = read_vocabulary(required_member(model, "vocab"));
  // These two act only on bytes that have no token.
  const bool fallback = member_or(model, "byte_fallback", false);
  if (!spec.sentencepiece && (fallback || member(model, "unk_token")) &&
      !covers_utf8(spec.vocabulary)) {
    refuse_setting(fallback ? "byte_fallback" : "unk_token", "a token for every byte");
  }
  for (const JsonValue merge : simdjson::dom::array(required_member(model, "merges"))) {
    if (merge.is_string()) {
      add_merge(std::string_view(merge), spec);
    } else {
      add_merge(std::string_view(merge.at(0)), std::string_view(merge.at(1)), spec);
    }
  }
}

void read_template(JsonValue step, TextFrame& frame) {
  std::vector<int32_t> before;
  bool past_text = false;
  for (const JsonValue item : simdjson::dom::array(step["single"])) {
    auto ids = member(item, "ids");  // as version 2.0 has them
    if (const auto token = member(item, "SpecialToken")) {
      ids = JsonValue(step["special_tokens"][std::string_view((*token)["id"])]["ids"]);
    }
    past_text |= !ids;
    if (!ids) continue;
    for (const JsonValue id : simdjson::dom::array(*ids)) {
      (past_text ? frame.after : before).push_back(read_id(id, "in post_processor"));
    }
  }
  frame.before.insert(frame.before.begin(), before.begin(), before.end());
}

// Never throws, since encoding does not need the frame.
TextFrame read_frame(std::optional<JsonValue> post_processor) {
  TextFrame frame;
  try {
    for (const JsonValue step : steps_of(post_processor, "processors")) {
      if (type_of(step) == "TemplateProcessing") {
        read_template(step, frame);
      } else if (type_of(step) == "RobertaProcessing" || type_of(step) == "BertProcessing") {
        frame.before.insert(frame.before.begin(), read_id(step["cls"].at(1), "cls"));
        frame.after.push_back(read_id(step["sep"].at(1), "sep"));
      } else if (type_of(step) != "ByteLevel") {
        frame.understood = false;
      }
    }
  } catch (const std::exception&) {
    frame.understood = false;
  }
  return frame;
}

// A byte-level vocabulary never has "▁" itself, since it spells each of its bytes.
bool is_sentencepiece(JsonValue model) {
  const auto vocabulary = member(model, "vocab");
  return member_or(model, "byte_fallback", false) && vocabulary && member(*vocabulary, space_mark);
}

TokenizerSpec read_tokenizer_json(const Path& path) {
  TokenizerSpec spec;
  with_json_of(path, [&](JsonValue root) {
    const auto model = member(root, "model");
    if (!model || !model->is_object()) {
      throw InputError("is not a tokenizer.json; for a vocabulary and merges, give their folder");
    }
    const auto type = member_or<std::string_view>(
        *model, "type", member(*model, "merges") ? "BPE" : "without merges");
    if (type != "BPE") refuse_setting(fmt::format("the model {}", type), "a BPE model");
    const auto version = member_or<std::string_view>(root, "version", "1.0");
    if (version != "1.0" && version != "2.0") {
      refuse_setting(fmt::format("version {}", version), "version 1.0 or 2.0 of the format");
    }
    if (is_sentencepiece(*model)) {
      spec.sentencepiece = read_sentencepiece_rules(root);
    } else {
      spec.nfc = read_nfc(root);
      spec.split = read_split_rules(root, *model);
    }
    read_model(*model, spec);
    if (spec.sentencepiece) check_sentencepiece_model(spec);
    if (const auto added = member(root, "added_tokens")) {
      for (const JsonValue entry : simdjson::dom::array(*added)) {
        AddedToken& token = spec.added_tokens.emplace_back(read_added_token(entry));
        token.id = read_id(required_member(entry, "id"), token.text);
      }
    }
    check_added_ids(spec);
    // We write version 1.0, in which a later version's post-processor would not be understood.
    const auto post = member(root, "post_processor");
    if (post && version == "1.0") {
      spec.post_processor = simdjson::minify(*post);
    }
    spec.frame = read_frame(post);
  });
  return spec;
}

}  // namespace

TokenizerSpec read_tokenizer(const Path& path) {
  std::error_code ignored;
  const Path json = is_directory(path, ignored) ? path / "tokenizer.json" : path;
  TokenizerSpec spec =
      json == path || exists(json, ignored) ? read_tokenizer_json(json) : read_pair(path);
  for (const std::string_view name : end_of_document_names) mark_special(name, spec);
  return spec;
}

}  // namespace triax::model
