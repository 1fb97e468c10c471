// Writes Hugging Face's tokenizer.json.
#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "model/tokenizer/sentencepiece.h"
#include "model/tokenizer/tokenizer_spec.h"

namespace triax::model {
namespace {

using nlohmann::ordered_json;

ordered_json byte_level_json(bool add_prefix_space, bool use_regex) {
  return {{"type", "ByteLevel"},
          {"add_prefix_space", add_prefix_space},
          {"trim_offsets", true},
          {"use_regex", use_regex}};
}

ordered_json pre_tokenizer_json(const SplitRules& rules) {
  ordered_json steps;
  for (const SplitStep& step : rules.steps) {
    steps.push_back({{"type", "Split"},
                     {"pattern", {{"Regex", step.pattern}}},
                     {"behavior", step.keep == SplitStep::Keep::all ? "Isolated" : "Removed"},
                     {"invert", step.keep == SplitStep::Keep::matches}});
  }
  steps.push_back(byte_level_json(rules.add_prefix_space, rules.gpt2_pattern));
  if (steps.size() == 1) return steps[0];
  return {{"type", "Sequence"}, {"pretokenizers", steps}};
}

ordered_json replace_json(std::string_view from, std::string_view to) {
  return {{"type", "Replace"}, {"pattern", {{"String", from}}}, {"content", to}};
}

void set_sentencepiece_steps(const SentencePieceRules& rules, ordered_json& file) {
  ordered_json normalizers = ordered_json::array();
  if (rules.normalizer_prepends)
    normalizers.push_back({{"type", "Prepend"}, {"prepend", space_mark}});
  if (rules.normalizer_replaces) {
    normalizers.push_back(replace_json(" ", space_mark));
    file["normalizer"] = {{"type", "Sequence"}, {"normalizers", normalizers}};
  }
  constexpr std::array schemes = {"never", "first", "always"};
  file["pre_tokenizer"] = {{"type", "Metaspace"},
                           {"replacement", space_mark},
                           {"prepend_scheme", schemes[static_cast<size_t>(rules.prefix)]},
                           {"split", rules.splits_before_spaces}};
  if (rules.normalizer_replaces && rules.prefix == SentencePieceRules::Prefix::never &&
      !rules.splits_before_spaces) {
    file["pre_tokenizer"] = nullptr;
  }
  ordered_json decoders = {
      replace_json(space_mark, " "), {{"type", "ByteFallback"}}, {{"type", "Fuse"}}};
  if (rules.adds_space())
    decoders.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  file["decoder"] = {{"type", "Sequence"}, {"decoders", decoders}};
}

ordered_json added_tokens_json(const std::vector<AddedToken>& tokens) {
  ordered_json list = ordered_json::array();
  for (const AddedToken& token : tokens) {
    list.push_back({{"id", token.id},
                    {"content", token.text},
                    {"single_word", token.single_word},
                    {"lstrip", token.lstrip},
                    {"rstrip", token.rstrip},
                    {"normalized", token.normalized},
                    {"special", token.special}});
  }
  return list;
}

ordered_json model_json(const TokenizerSpec& spec) {
  const Vocabulary& vocabulary = spec.vocabulary;
  // Appended to directly, since an ordered object's operator[] searches all earlier keys.
  ordered_json::object_t ids;
  for (int32_t id = 0; id < vocabulary.end_id(); ++id) {
    if (!vocabulary.spelling(id).empty()) ids.emplace_back(vocabulary.spelling(id), id);
  }
  // As "left right", the form that old and new versions of Hugging Face's library both read, unless
  // that would be misread.
  const bool needs_pairs = std::ranges::any_of(spec.merges, [&](const Merge& merge) {
    const std::string_view merged = vocabulary.spelling(merge.merged);
    return merged.find(' ') != std::string_view::npos || merged.starts_with("#version");
  });
  ordered_json merges = ordered_json::array();
  for (const Merge& merge : spec.merges) {
    const std::string_view left = vocabulary.spelling(merge.left);
    const std::string_view right = vocabulary.spelling(merge.right);
    merges.push_back(needs_pairs ? ordered_json::array({left, right})
                                 : ordered_json(fmt::format("{} {}", left, right)));
  }
  return {{"type", "BPE"},
          {"dropout", nullptr},
          {"unk_token", nullptr},
          {"continuing_subword_prefix", nullptr},
          {"end_of_word_suffix", nullptr},
          {"fuse_unk", false},
          {"byte_fallback", spec.sentencepiece.has_value()},
          {"ignore_merges", spec.ignore_merges},
          {"vocab", std::move(ids)},
          {"merges", std::move(merges)}};
}

// The post-processor that was read, or else a template that puts any start token before a text.
ordered_json post_processor_json(const TokenizerSpec& spec, const TextFrame& frame) {
  if (spec.post_processor != "null" && frame == spec.frame) {
    return ordered_json::parse(spec.post_processor);
  }
  if (frame.before.size() != 1) return nullptr;
  const int32_t start = frame.before[0];
  const auto added = std::ranges::find(spec.added_tokens, start, &AddedToken::id);
  const std::string name(added == spec.added_tokens.end() ? spec.vocabulary.spelling(start)
                                                          : std::string_view(added->text));
  const auto item = [](const char* kind, const std::string& id, int type) {
    return ordered_json{{kind, {{"id", id}, {"type_id", type}}}};
  };
  const ordered_json single = {item("SpecialToken", name, 0), item("Sequence", "A", 0)};
  return {{"type", "TemplateProcessing"},
          {"single", single},
          {"pair", {single[0], single[1], item("SpecialToken", name, 1), item("Sequence", "B", 1)}},
          {"special_tokens", {{name, {{"id", name}, {"ids", {start}}, {"tokens", {name}}}}}}};
}

}  // namespace

std::string write_tokenizer(const TokenizerSpec& spec, const std::optional<TextFrame>& frame) {
  ordered_json file = {{"version", "1.0"},
                       {"truncation", nullptr},
                       {"padding", nullptr},
                       {"added_tokens", added_tokens_json(spec.added_tokens)},
                       {"normalizer", spec.nfc ? ordered_json{{"type", "NFC"}} : ordered_json()},
                       {"pre_tokenizer", pre_tokenizer_json(spec.split)},
                       {"post_processor", post_processor_json(spec, frame.value_or(spec.frame))},
                       {"decoder", byte_level_json(true, true)},
                       {"model", model_json(spec)}};
  if (spec.sentencepiece) set_sentencepiece_steps(*spec.sentencepiece, file);
  return file.dump(2) + "\n";
}

}  // namespace triax::model
