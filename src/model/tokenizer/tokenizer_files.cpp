#include "model/tokenizer/tokenizer_files.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "base/format.h"

namespace triax::model {
namespace {

constexpr int64_t max_tokenizer_file_bytes = int64_t{256} << 20;

}  // namespace

void with_text_of(const Path& path, const std::function<void(const std::string&)>& read) {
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

void with_json_of(const Path& path, const std::function<void(JsonValue)>& read) {
  with_text_of(path, [&](const std::string& text) {
    simdjson::dom::parser parser;
    read(JsonValue(parser.parse(text)));
  });
}

std::optional<JsonValue> member(JsonValue object, std::string_view key) {
  JsonValue value;
  if (object[key].get(value) != simdjson::SUCCESS || value.is_null()) return std::nullopt;
  return value;
}

JsonValue required_member(JsonValue object, std::string_view key) {
  if (const auto value = member(object, key)) return *value;
  throw InputError("\"{}\" is missing; this is not a whole tokenizer.json", key);
}

std::string_view type_of(JsonValue step) { return required_member(step, "type"); }

std::vector<JsonValue> steps_of(std::optional<JsonValue> step, std::string_view list_key) {
  if (!step) return {};
  if (type_of(*step) != "Sequence") return {*step};
  std::vector<JsonValue> steps;
  for (const JsonValue inner : simdjson::dom::array(required_member(*step, list_key))) {
    for (const JsonValue found : steps_of(inner, list_key)) steps.push_back(found);
  }
  return steps;
}

void refuse_setting(std::string_view setting, std::string_view supported) {
  throw InputError("{} is not supported; triax reads byte-level BPE with {}", setting, supported);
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

AddedToken read_added_token(JsonValue entry) {
  AddedToken token{.text = std::string(std::string_view(required_member(entry, "content"))),
                   .special = member_or(entry, "special", false)};
  if (member_or(entry, "control", false) && !token.special) {
    refuse_setting(fmt::format("control on the added token \"{}\"", token.text),
                   "control tokens that are also special");
  }
  token.normalized = member_or(entry, "normalized", !token.special);
  token.single_word = member_or(entry, "single_word", false);
  token.lstrip = member_or(entry, "lstrip", false);
  token.rstrip = member_or(entry, "rstrip", false);
  if (token.single_word && !token.special) {
    throw InputError(
        "single_word on the added token \"{}\" is not supported; only special tokens may have it",
        token.text);
  }
  return token;
}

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

void mark_special(std::string_view name, TokenizerSpec& spec) {
  const auto id = spec.vocabulary.find(name);
  if (!id || name.size() == 1 || std::ranges::count(spec.merges, *id, &Merge::merged) > 0 ||
      std::ranges::count(spec.added_tokens, *id, &AddedToken::id) > 0) {
    return;
  }
  spec.added_tokens.push_back({.id = *id, .text = std::string(name), .special = true});
}

}  // namespace triax::model
