// Reads GPT-2's vocabulary and merges pair, and the settings that transformers saves beside it.
#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/python_json.h"
#include "base/unicode.h"
#include "model/tokenizer/tokenizer_files.h"

namespace triax::model {
namespace {

// For the small files that Python writes beside a vocabulary. An absent one is left out.
template <typename Read>
void with_settings_of(const Path& path, const Read& read) {
  if (!exists(path)) return;
  with_text_of(path, [&](const std::string& text) {
    simdjson::dom::parser parser;
    read(JsonValue(parser.parse(from_python_json(text))));
  });
}

void read_merge_lines(std::string_view text, TokenizerSpec& spec) {
  if (find_invalid_utf8(text)) throw InputError("is not valid UTF-8; save it as UTF-8");
  if (text.empty()) throw InputError("is empty; fetch it again");
  for (int64_t number = 1; !text.empty(); ++number) {
    const auto ends_line = [](char byte) { return byte == '\n' || byte == '\r'; };
    std::string_view line(text.begin(), std::ranges::find_if(text, ends_line));
    text.remove_prefix(line.size());
    if (text.starts_with('\r')) text.remove_prefix(1);
    if (text.starts_with('\n')) text.remove_prefix(1);
    while (line.ends_with(' ') || line.ends_with('\t')) line.remove_suffix(1);
    if (line.empty() || line.starts_with("#version")) continue;
    try {
      add_merge(line, spec);
    } catch (const InputError& error) {
      throw InputError("line {}: {}", number, error.what());
    }
  }
}

// The texts of the special tokens that transformers' settings name, by key, such as "bos_token".
using NamedTokens = std::multimap<std::string, std::string>;

// A token is given as its text, or as an object with that content.
void collect_named_tokens(const std::string& key, JsonValue value, NamedTokens& named) {
  if (value.is_array()) {
    for (const JsonValue item : simdjson::dom::array(value)) collect_named_tokens(key, item, named);
    return;
  }
  const JsonValue text = member(value, "content").value_or(value);
  if (text.is_string()) named.emplace(key, std::string_view(text));
}

void read_named_tokens(simdjson::dom::object settings, NamedTokens& named) {
  for (const auto [key, value] : settings) {
    if (!key.ends_with("_token") && !key.ends_with("_special_tokens")) continue;
    named.erase(std::string(key));
    collect_named_tokens(std::string(key), value, named);
  }
}

void read_added_tokens_decoder(simdjson::dom::object tokens, TokenizerSpec& spec) {
  for (const auto [id, entry] : tokens) {
    AddedToken& token = spec.added_tokens.emplace_back(read_added_token(entry));
    simdjson::dom::parser parser;
    token.id = read_id(parser.parse(std::string(id)), token.text);
  }
  std::ranges::sort(spec.added_tokens, {}, &AddedToken::id);
  check_added_ids(spec);
}

// added_tokens.json. transformers takes only the order from its ids.
void read_added_tokens_list(simdjson::dom::object tokens, const NamedTokens& named,
                            TokenizerSpec& spec) {
  for (const auto entry : tokens) {
    const bool special = std::ranges::count(named, entry.key, &NamedTokens::value_type::second) > 0;
    spec.added_tokens.push_back(
        {read_id(entry.value, entry.key), std::string(entry.key), special, !special});
  }
  std::ranges::stable_sort(spec.added_tokens, {}, &AddedToken::id);
  int32_t next_id = spec.vocabulary.count();
  for (AddedToken& token : spec.added_tokens) {
    token.id = spec.vocabulary.find(token.text).value_or(next_id);
    next_id = std::max(next_id, token.id + 1);
  }
  check_added_ids(spec);
}

TextFrame frame_with_start(const NamedTokens& named, const TokenizerSpec& spec) {
  const auto name = named.find("bos_token");
  const std::string_view text = name == named.end() ? end_of_document_names[0] : name->second;
  const auto added = std::ranges::find(spec.added_tokens, text, &AddedToken::text);
  if (added != spec.added_tokens.end()) return {.before = {added->id}};
  if (const auto id = spec.vocabulary.find(text)) return {.before = {*id}};
  return {.understood = false};
}

// A pair means GPT-2's rules, unless the files that transformers saves beside it say otherwise.
void read_pair_settings(const Path& folder, TokenizerSpec& spec) {
  NamedTokens named;
  bool adds_start = false;
  with_settings_of(folder / "tokenizer_config.json", [&](JsonValue root) {
    const auto name = member_or<std::string_view>(root, "tokenizer_class", "GPT2Tokenizer");
    if (!name.starts_with("GPT2Tokenizer")) {
      refuse_setting(fmt::format("tokenizer_class {} on a pair of files", name),
                     "a tokenizer.json, which save_pretrained writes");
    }
    spec.split.add_prefix_space = member_or(root, "add_prefix_space", false);
    adds_start = member_or(root, "add_bos_token", false);
    read_named_tokens(root, named);
    if (const auto added = member(root, "added_tokens_decoder")) {
      read_added_tokens_decoder(*added, spec);
    }
  });
  if (spec.added_tokens.empty()) {
    with_settings_of(folder / "special_tokens_map.json",
                     [&](JsonValue root) { read_named_tokens(root, named); });
    with_settings_of(folder / "added_tokens.json",
                     [&](JsonValue root) { read_added_tokens_list(root, named, spec); });
    for (const auto& [key, text] : named) mark_special(text, spec);
  }
  if (adds_start) spec.frame = frame_with_start(named, spec);
}

// The vocabulary and merges files of a folder.
std::pair<Path, Path> find_pair(const Path& folder) {
  std::vector<std::string> vocabularies;
  std::vector<std::pair<Path, Path>> pairs;
  for (const Path& file : expand_glob(folder / "*.json")) {
    const std::string name = file.filename();
    for (const auto& [vocabulary, merges] :
         {std::pair<std::string, std::string>("vocab.json", "merges.txt"),
          std::pair<std::string, std::string>("encoder.json", "vocab.bpe")}) {
      if (!name.ends_with(vocabulary)) continue;
      const Path partner = folder / (name.substr(0, name.size() - vocabulary.size()) + merges);
      if (!exists(partner)) continue;
      vocabularies.push_back(name);
      pairs.emplace_back(file, partner);
    }
  }
  if (pairs.empty() && exists(folder / "tokenizer.model")) {
    throw InputError(
        "{}: has only a tokenizer.model, as SentencePiece writes, and no tokenizer.json; load it "
        "in transformers and call save_pretrained, which writes one",
        folder.string());
  }
  if (pairs.empty()) {
    throw InputError(
        "{}: has no tokenizer.json, no vocab.json with merges.txt and no encoder.json with "
        "vocab.bpe; `triax tokenizer train` makes a tokenizer",
        folder.string());
  }
  if (pairs.size() > 1) {
    throw InputError("{}: has several vocabularies ({}); keep one in a folder", folder.string(),
                     format_list(vocabularies, "and"));
  }
  return pairs[0];
}

}  // namespace

TokenizerSpec read_pair(const Path& folder) {
  const auto [vocabulary, merges] = find_pair(folder);
  TokenizerSpec spec;
  with_json_of(vocabulary, [&](JsonValue root) { spec.vocabulary = read_vocabulary(root); });
  with_text_of(merges, [&](std::string_view text) { read_merge_lines(text, spec); });
  read_pair_settings(folder, spec);
  return spec;
}

}  // namespace triax::model
