// Reads tokenizer.json and GPT-2's vocabulary and merges pair. A setting that would make our ids
// differ from Hugging Face's is refused by name.
#include <simdjson.h>

#include <algorithm>
#include <map>
#include <optional>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/python_json.h"
#include "base/unicode.h"
#include "model/tokenizer/splitter.h"
#include "model/tokenizer/tokenizer_spec.h"

namespace triax::model {
namespace {

using JsonValue = simdjson::dom::element;

constexpr int64_t max_tokenizer_file_bytes = int64_t{256} << 20;

// Runs `read` on the file's text, and puts the file's name before any complaint.
template <typename Read>
void with_text_of(const Path& path, const Read& read) {
  const std::string text = read_text_file(path, max_tokenizer_file_bytes);
  try {
    if (text.starts_with("version https://git-lfs")) {
      throw InputError("is a Git LFS pointer, not the tokenizer; run `git lfs pull` in its folder");
    }
    read(text);
  } catch (const InputError& error) {
    throw InputError("{}: {}", path.string(), error.what());
  } catch (const simdjson::simdjson_error& error) {
    throw InputError("{}: is not a valid tokenizer file: {}", path.string(), error.what());
  }
}

template <typename Read>
void with_json_of(const Path& path, const Read& read) {
  with_text_of(path, [&](const std::string& text) {
    simdjson::dom::parser parser;
    read(JsonValue(parser.parse(text)));
  });
}

// For the small files that Python writes beside a vocabulary. An absent one is left out.
template <typename Read>
void with_settings_of(const Path& path, const Read& read) {
  if (!exists(path)) return;
  with_text_of(path, [&](const std::string& text) {
    simdjson::dom::parser parser;
    read(JsonValue(parser.parse(from_python_json(text))));
  });
}

// A member that is present and not null.
std::optional<JsonValue> member(JsonValue object, std::string_view key) {
  JsonValue value;
  if (object[key].get(value) != simdjson::SUCCESS || value.is_null()) return std::nullopt;
  return value;
}

JsonValue required_member(JsonValue object, std::string_view key) {
  if (const auto value = member(object, key)) return *value;
  throw InputError("\"{}\" is missing; this is not a whole tokenizer.json", key);
}

template <typename T>
T member_or(JsonValue object, std::string_view key, T fallback) {
  const auto value = member(object, key);
  return value ? T(*value) : fallback;
}

std::string_view type_of(JsonValue object) { return required_member(object, "type"); }

[[noreturn]] void refuse_setting(std::string_view setting, std::string_view supported) {
  throw InputError("{} is not supported; triax reads byte-level BPE with {}", setting, supported);
}

// The steps of a normalizer or pre-tokenizer, with sequences opened.
void collect_steps(std::optional<JsonValue> step, std::string_view list_key,
                   std::vector<JsonValue>& steps) {
  if (!step) return;
  if (type_of(*step) != "Sequence") return steps.push_back(*step);
  for (const JsonValue inner : simdjson::dom::array(required_member(*step, list_key))) {
    collect_steps(inner, list_key, steps);
  }
}

bool read_nfc(JsonValue root) {
  std::vector<JsonValue> steps;
  collect_steps(member(root, "normalizer"), "normalizers", steps);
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
  std::vector<JsonValue> steps;
  collect_steps(member(root, "pre_tokenizer"), "pretokenizers", steps);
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

int32_t read_id(JsonValue value, std::string_view token) {
  int64_t id = -1;
  if (value.get(id) != simdjson::SUCCESS || id < 0 || id >= max_vocab_size) {
    throw InputError("the id of the token \"{}\" is not a whole number from 0 to {}", token,
                     format_count(max_vocab_size - 1));
  }
  if (token.empty()) throw InputError("the token with id {} is empty", id);
  return static_cast<int32_t>(id);
}

Vocabulary read_vocabulary(simdjson::dom::object tokens) {
  if (tokens.size() > max_vocab_size) {
    throw InputError("has more than {} tokens, the limit", format_count(max_vocab_size));
  }
  Vocabulary vocabulary(tokens.size());
  for (const auto [spelling, value] : tokens) {
    if (!vocabulary.add(read_id(value, spelling), spelling)) {
      throw InputError("the token \"{}\" or its id appears twice in the vocabulary", spelling);
    }
  }
  if (vocabulary.count() == 0) throw InputError("the vocabulary is empty");
  return vocabulary;
}

void add_merge(std::string_view left, std::string_view right, TokenizerSpec& spec) {
  const auto id_of = [&](std::string_view token) {
    if (const auto id = spec.vocabulary.find(token)) return *id;
    throw InputError(
        "the merge \"{} {}\" needs the token \"{}\", which the vocabulary lacks; check that both "
        "come from one tokenizer",
        left, right, token);
  };
  if (spec.merges.size() == max_merges) {
    throw InputError("has more than {} merges, the limit", format_count(max_merges));
  }
  // Most files number their tokens in the order of the merges, which saves a search.
  int32_t merged = spec.merges.empty() ? 0 : spec.merges.back().merged + 1;
  const std::string_view guess = spec.vocabulary.spelling(merged);
  if (guess.size() != left.size() + right.size() || !guess.starts_with(left) ||
      !guess.ends_with(right)) {
    merged = id_of(std::string(left).append(right));
  }
  spec.merges.push_back({id_of(left), id_of(right), merged});
}

void add_merge(std::string_view line, TokenizerSpec& spec) {
  const size_t space = line.find(' ');
  if (space == std::string_view::npos || line.find(' ', space + 1) != std::string_view::npos) {
    throw InputError("the merge \"{}\" is not two tokens with a space between them",
                     line.substr(0, 100));
  }
  add_merge(line.substr(0, space), line.substr(space + 1), spec);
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
  if ((fallback || member(model, "unk_token")) && !covers_utf8(spec.vocabulary)) {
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

AddedToken read_added_token(JsonValue entry) {
  AddedToken token{.text = std::string(std::string_view(required_member(entry, "content"))),
                   .special = member_or(entry, "special", false)};
  if (member_or(entry, "control", false) && !token.special) {
    refuse_setting(fmt::format("control on the added token \"{}\"", token.text),
                   "control tokens that are also special");
  }
  token.normalized = member_or(entry, "normalized", !token.special);
  for (const auto& [key, flag] :
       {std::pair("single_word", &token.single_word), std::pair("lstrip", &token.lstrip),
        std::pair("rstrip", &token.rstrip)}) {
    *flag = member_or(entry, key, false);
    if (!*flag || token.special) continue;
    refuse_setting(fmt::format("{} on the added token \"{}\"", key, token.text),
                   "added tokens that match exactly");
  }
  return token;
}

// Hugging Face ignores the stated ids of added tokens, and numbers them on from the vocabulary.
void check_added_ids(const TokenizerSpec& spec) {
  std::unordered_set<std::string_view> seen;
  int32_t next_id = spec.vocabulary.count();
  for (const AddedToken& token : spec.added_tokens) {
    if (!seen.insert(token.text).second) {
      throw InputError("added_tokens has \"{}\" twice; remove one", token.text);
    }
    const auto known = spec.vocabulary.find(token.text);
    if (token.id != known.value_or(next_id)) {
      throw InputError(
          "added_tokens gives \"{}\" the id {}, but Hugging Face would give it {}; correct the id",
          token.text, token.id, known.value_or(next_id));
    }
    if (!known && !spec.vocabulary.spelling(token.id).empty()) {
      throw InputError("added_tokens gives \"{}\" the id {}, which the vocabulary gives to \"{}\"",
                       token.text, token.id, spec.vocabulary.spelling(token.id));
    }
    next_id = std::max(next_id, token.id + 1);
  }
}

// A pair of files cannot mark a token such as <|endoftext|> as special, but no merge makes it.
void mark_special(std::string_view name, TokenizerSpec& spec) {
  const auto id = spec.vocabulary.find(name);
  if (!id || name.size() == 1 || std::ranges::count(spec.merges, *id, &Merge::merged) > 0 ||
      std::ranges::count(spec.added_tokens, *id, &AddedToken::id) > 0) {
    return;
  }
  spec.added_tokens.push_back({.id = *id, .text = std::string(name), .special = true});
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
    std::vector<JsonValue> steps;
    collect_steps(post_processor, "processors", steps);
    for (const JsonValue step : steps) {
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

// The messages of other checks would name a normalizer, and hide the reason.
void refuse_sentencepiece(JsonValue model) {
  const auto vocabulary = member(model, "vocab");
  if (member_or(model, "byte_fallback", false) && vocabulary && member(*vocabulary, "<0x00>") &&
      member(*vocabulary, "▁")) {
    refuse_setting("a SentencePiece tokenizer (byte_fallback and ▁ for spaces, as in Llama 2)",
                   "a token for every byte, as in GPT-2, Llama 3 and SmolLM2");
  }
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
    refuse_sentencepiece(*model);
    const auto version = member_or<std::string_view>(root, "version", "1.0");
    if (version != "1.0" && version != "2.0") {
      refuse_setting(fmt::format("version {}", version), "version 1.0 or 2.0 of the format");
    }
    spec.nfc = read_nfc(root);
    spec.split = read_split_rules(root, *model);
    read_model(*model, spec);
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
        "{}: has only a tokenizer.model, as SentencePiece writes, which is not supported; triax "
        "reads byte-level BPE from a tokenizer.json, as GPT-2, Llama 3 and SmolLM2 have",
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

TokenizerSpec read_pair(const Path& folder) {
  const auto [vocabulary, merges] = find_pair(folder);
  TokenizerSpec spec;
  with_json_of(vocabulary, [&](JsonValue root) { spec.vocabulary = read_vocabulary(root); });
  with_text_of(merges, [&](std::string_view text) { read_merge_lines(text, spec); });
  read_pair_settings(folder, spec);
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
