// What the readers of tokenizer.json and of GPT-2's pair of files share. Faults are InputErrors.
#pragma once

#include <simdjson.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/tokenizer/tokenizer_spec.h"

namespace triax::model {

using JsonValue = simdjson::dom::element;

// Each runs `read` on the file's contents, and puts the file's name before any complaint.
void with_text_of(const Path& path, const std::function<void(const std::string&)>& read);
void with_json_of(const Path& path, const std::function<void(JsonValue)>& read);

// A member that is present and not null.
std::optional<JsonValue> member(JsonValue object, std::string_view key);
JsonValue required_member(JsonValue object, std::string_view key);

template <typename T>
T member_or(JsonValue object, std::string_view key, T fallback) {
  const auto value = member(object, key);
  return value ? T(*value) : fallback;
}

std::string_view type_of(JsonValue step);
// The steps of a normalizer, a pre-tokenizer or a post-processor, with sequences opened.
std::vector<JsonValue> steps_of(std::optional<JsonValue> step, std::string_view list_key);

[[noreturn]] void refuse_setting(std::string_view setting, std::string_view supported);

int32_t read_id(JsonValue value, std::string_view token);
Vocabulary read_vocabulary(simdjson::dom::object tokens);
void add_merge(std::string_view left, std::string_view right, TokenizerSpec& spec);
void add_merge(std::string_view line, TokenizerSpec& spec);
AddedToken read_added_token(JsonValue entry);

// Hugging Face ignores the stated ids of added tokens, and numbers them on from the vocabulary.
void check_added_ids(const TokenizerSpec& spec);

// A pair of files cannot mark a token such as <|endoftext|> as special, but no merge makes it.
void mark_special(std::string_view name, TokenizerSpec& spec);

SentencePieceRules read_sentencepiece_rules(JsonValue root);
void check_sentencepiece_model(const TokenizerSpec& spec);

// From a folder that has no tokenizer.json.
TokenizerSpec read_pair(const Path& folder);

}  // namespace triax::model
